"""Compiling a block with Numba. Only a cache miss imports this package."""

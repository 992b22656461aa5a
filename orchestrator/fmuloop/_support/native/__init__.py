"""Numba functions as cached object code, reached by address."""

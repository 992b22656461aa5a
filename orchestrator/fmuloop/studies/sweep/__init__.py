"""Sweeps: grids and samples of any values of an experiment."""

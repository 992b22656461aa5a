"""Signals given as data: files, pandas Series and functions of time."""

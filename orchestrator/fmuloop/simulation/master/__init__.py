"""The compiled sample loop. Only the layouts, `tableaus` and `entry` can be imported without Numba."""

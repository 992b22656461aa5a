"""The compiled sample loop. Only `layout`, `tableaus` and `entry` can be imported without Numba."""

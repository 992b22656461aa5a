"""Control laws as fmuloop blocks."""

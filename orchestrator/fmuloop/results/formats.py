"""The file formats in which rows and figures can be saved."""

from typing import Literal

RowFormat = Literal["parquet", "csv", "mat"]
FigureFormat = Literal["svg", "pdf", "png"]

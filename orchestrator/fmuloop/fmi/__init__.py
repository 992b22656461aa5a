"""Opening, describing and instantiating FMUs, on FMPy."""

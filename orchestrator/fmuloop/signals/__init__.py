"""Signal files."""

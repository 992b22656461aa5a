"""report.html, and the same figures for Matplotlib."""

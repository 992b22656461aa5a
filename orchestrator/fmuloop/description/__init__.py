"""What describes an experiment: its file, units, signal files, and an SSP or an FMU read as one."""

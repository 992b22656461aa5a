"""What `fmuloop info` says about an FMU, a library plant, a block or an experiment."""

"""An experiment and what is done with it: runs, sweeps, tuning and frequency responses."""

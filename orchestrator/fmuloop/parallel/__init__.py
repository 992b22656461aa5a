"""Many runs of one experiment, on the local cores or on a Dask cluster."""

"""The validated description of an experiment."""

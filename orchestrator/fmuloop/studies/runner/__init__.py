"""From an experiment to its runs, and from those to results: here or in supervised workers."""

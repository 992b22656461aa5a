"""From a description to a wired system, and the simulation that runs it."""

"""What run, compare, sweep, tune and bode share: their settings, their cases, and running those."""

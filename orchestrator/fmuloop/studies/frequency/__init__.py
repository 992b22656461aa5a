"""The frequency response of a running loop, measured by injection."""

"""The host as a baseline, through NumPy."""

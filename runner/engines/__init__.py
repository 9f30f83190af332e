"""Replay a script and read the clock."""

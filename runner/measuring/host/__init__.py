"""Runs one job on one machine, in a series of fresh workers."""

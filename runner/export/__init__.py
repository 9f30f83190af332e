"""Writes a cell as a program of its own."""

"""From an unmodified OpenCL program to the files that a person would write for its loop."""

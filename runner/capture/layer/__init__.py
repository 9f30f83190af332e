"""The OpenCL layer that records a program. setup.py builds it."""

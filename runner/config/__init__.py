"""The settings that every protocol shares, and the kernels that they describe."""

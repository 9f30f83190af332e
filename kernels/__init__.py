"""The built-in kernels, installed as runner.kernels."""

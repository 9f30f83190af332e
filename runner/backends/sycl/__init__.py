"""SYCL, through dpctl."""

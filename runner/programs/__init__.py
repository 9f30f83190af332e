"""From a kernel's source to what a driver builds, and back to its parameters."""

"""What is timed, as plain data."""

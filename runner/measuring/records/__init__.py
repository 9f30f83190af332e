"""What the worker, the host and the store say to each other. wire.py writes them as JSON lines."""

"""A run's folder, and the launchers that fill it."""

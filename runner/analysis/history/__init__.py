"""Many runs over time: each cell's level, where it changed, and what differed there."""

"""A whole cell: all its keys, its identity, and the plan that lists it."""

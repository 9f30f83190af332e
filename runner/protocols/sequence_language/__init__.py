"""The language in which users write a sequence of steps."""

"""The process that loads a driver and measures cells."""

"""The limits that more than one key counts towards."""

MAX_CELLS = 100_000  # in a sweep
MAX_SAMPLES = 2_000_000  # in a round, and likewise profiled commands
MAX_STEPS = 65_536  # in a sample whose commands are laid out one by one
MAX_LAUNCHES = 2**20  # in any sample
MAX_MEMBERS = 4096  # numbers in one struct
MAX_THREADS = 64
MAX_BYTES = 2**34  # in a buffer
MAX_ROUNDS = 10_000

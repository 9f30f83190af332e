# The next batch of data goes up, on a queue of its own, while the kernel runs.
buffers:
  next: {type: float, length: 1048576, init: random}
steps:
  - launch
  - flush
  - {write: next, queue: upload}
  - finish

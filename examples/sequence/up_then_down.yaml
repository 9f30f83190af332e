# The copies of up_and_down.yaml, one after the other on one queue.
buffers:
  next: {type: float, length: 4194304, init: random}
  last: {type: float, length: 4194304, init: random}
steps:
  - write: next
  - {read: last, blocking: false}
  - finish

# The next batch goes up while the last results come down, each on a queue of its own.
buffers:
  next: {type: float, length: 4194304, init: random}
  last: {type: float, length: 4194304, init: random}
steps:
  - {write: next, queue: upload}
  - flush: upload
  - {read: last, queue: download, blocking: false}
  - flush: download
  - finish

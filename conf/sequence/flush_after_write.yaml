name: flush_after_write
steps:
  - write: a
  - write: b
  - flush
  - mark: written
  - launch
  - mark: launched
  - read: out

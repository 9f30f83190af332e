name: flush_after_launch
steps:
  - write: a
  - write: b
  - mark: written
  - launch
  - flush
  - mark: launched
  - read: out

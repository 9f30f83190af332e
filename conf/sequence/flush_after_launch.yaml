steps:
  - write: a
  - write: b
  - mark: written
  - launch
  - flush
  - mark: launched
  - read: out

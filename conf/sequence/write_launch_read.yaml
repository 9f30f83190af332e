name: write_launch_read
steps:
  - write: a
  - write: b
  - mark: written
  - launch
  - mark: launched
  - read: out

# Two buffers take turns as input and output.
steps:
  - write: now
  - repeat: loops
    steps:
      - launch
      - swap: [now, next]
  - read: now

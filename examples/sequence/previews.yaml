# Each frame has 8 MB, and its kernel has little to do. So the loop is bound by its transfers.
steps:
  - repeat: 8
    steps:
      - write: frame
      - launch
      - read: preview

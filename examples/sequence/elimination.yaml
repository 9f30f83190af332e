# Each launch has a new row, and one work-item less.
steps:
  - write: m
  - repeat: items - 1
    index: t
    steps:
      - {launch: elimination, args: {row: t}, global_size: [items - 1 - t]}
  - read: m

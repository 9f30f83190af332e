# After each step the host asks whether the plate has cooled, which takes about 100 of them.
steps:
  - write: now
  - repeat: 400
    until: {buffer: is_hot, equals: 0}
    steps:
      - launch
      - swap: [now, next]
      - read: is_hot
  - {read: now, length: items}

# The device ends the loop: it stops at the first level that finds no new node.
steps:
  - write: depth
  - repeat: 100
    index: t
    until: {buffer: found, equals: 0}
    steps:
      - {fill: found, value: 0}
      - {launch: search, args: {level: t}}
      - read: found
  - read: depth
expect:
  depth: where(i == 0, log2(items), floor(log2(max(i, 1))))

file: guarded.cl
items: 65536
round_up: true
args:
  x: {type: float, access: read, length: items, init: random}
  y: {type: float, access: write, length: items, expect: 2 * x}
  count: {type: uint, value: items}

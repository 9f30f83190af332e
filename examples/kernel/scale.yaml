file: scale.cl
items: 1024
defines: {WIDTH: 1}
global_size: [items / WIDTH]
args:
  x: {type: float, access: read, length: items, init: random}
  y: {type: float, access: write, length: items, expect: 2 * x}

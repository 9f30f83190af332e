file: doubled.cu
items: 64
local_size: [items]
args:
  x: {type: int, access: read, init: i}
  y: {type: int, access: write, expect: 2 * x}

# One work-group adds two arrays, kernel.loops times over.
name: repeated_sum
file: ../../kernels/repeated_sum.cl
items: 1024
loops: 1000
global_size: [256]
local_size: [256]
baseline: false
args:
  a: {type: int, length: items, access: read, init: random}
  b: {type: int, length: items, access: read, init: random}
  out: {type: int, length: items, access: write, expect: (a + b) * times}
  length: {type: int, value: items}
  times: {type: int, value: loops}

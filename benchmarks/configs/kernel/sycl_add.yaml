file: sycl_add.cpp
entry: with_pointers
items: 64
local_size: [items]
args:
  a: {type: float, access: read, init: i + 0.5}
  b: {type: float, access: read, init: i + 0.5}
  c: {type: float, access: write, expect: a + b}

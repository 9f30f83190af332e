name: vector_add
file: ../../kernels/vector_add.cl
items: 64
args:
  a: {type: float, access: read, init: random}
  b: {type: float, access: read, init: random}
  out: {type: float, access: write, expect: a + b}

name: increment
file: ../../kernels/increment.cl
items: 1
args:
  value: {type: uint, expect: value + 1}

file: stage.cl
items: 64
args:
  x: {type: int, init: random, access: read}
  y: {type: int, expect: x + 1, access: write}

file: clear.cl
items: 1024
args:
  data: {type: float, access: write, expect: 0}

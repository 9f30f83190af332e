file: poisson.cl
entry: redirect
items: 262144
local_size: [256]
args:
  beta: {type: float, value: 0}
  r: {type: float, access: read}
  p: {type: float}

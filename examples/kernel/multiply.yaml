file: multiply.cl
items: 1024
global_size: [items, items]
local_size: [32, 8]
args:
  now: {type: float, access: read, length: items * items, init: random - 0.5}
  weights: {type: float, access: read, length: items * items, init: (random - 0.5) * sqrt(12 / items)}
  next:
    type: float
    access: write
    length: items * items
    expect: reshape(now, (n, n)) @ reshape(weights, (n, n))
    atol: 1e-4
  n: {type: int, value: items}

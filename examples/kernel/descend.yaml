file: poisson.cl
entry: descend
items: 262144
global_size: [items // 4]
local_size: [256]
args:
  alpha: {type: float, value: 0}
  p: {type: float, length: items, access: read}
  q: {type: float, length: items, access: read}
  x: {type: float, length: items}
  r: {type: float, length: items}
  sums: {type: float, length: items // 1024, access: write}
  cells: {type: int, value: items}

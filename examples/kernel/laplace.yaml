file: poisson.cl
entry: laplace
items: 262144
global_size: [items // 4]
local_size: [256]
args:
  p: {type: float, length: items, access: read}
  q: {type: float, length: items, access: write}
  sums: {type: float, length: items // 1024, access: write}
  cells: {type: int, value: items}
  side: {type: int, value: floor(sqrt(items))}

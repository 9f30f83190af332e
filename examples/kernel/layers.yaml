file: layers.cl
items: 256
loops: 4
args:
  weights: {type: half, access: read, length: items * items}
  x: {type: half, access: read}
  y: {type: half, access: write, expect: "max(reshape(weights, (items, items)) @ x, 0)", rtol: 0.01}

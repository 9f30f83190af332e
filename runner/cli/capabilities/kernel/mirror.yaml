file: mirror.cl
items: 1024
local_size: [16]
defines: {REAL: float}
args:
  x: {type: REAL, access: read, init: i}
  y: {type: REAL, access: write, expect: "x[i ^ 15]"}
  row: {kind: local, type: REAL, length: 16}

# Copies 256 columns of 256 rows out of a grid of 2,048 columns.
buffers:
  grid: {type: float, length: 2048 * 256, init: random}
  tile: {type: float, length: 256 * 256}
steps:
  - {copy: grid, to: tile, length: 256, rows: 256, pitch: 2048, to_pitch: 256}
  - finish

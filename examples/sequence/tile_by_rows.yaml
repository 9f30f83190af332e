# The same as tile_as_rectangle.yaml, with a copy for each row.
buffers:
  grid: {type: float, length: 2048 * 256, init: random}
  tile: {type: float, length: 256 * 256}
steps:
  - repeat: 256
    index: row
    steps: [{copy: grid, to: tile, length: 256, offset: row * 2048, to_offset: row * 256}]
  - finish

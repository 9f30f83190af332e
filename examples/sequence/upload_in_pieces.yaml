# Uploads a buffer in `pieces` equal parts. Set that with +pieces=N.
buffers:
  x: {type: float, length: 262144, init: random}
steps:
  - repeat: ${pieces}
    index: piece
    steps:
      - {write: x, offset: "piece * 262144 // ${pieces}", length: "262144 // ${pieces}"}
  - finish

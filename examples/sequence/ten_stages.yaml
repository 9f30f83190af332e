# An upload, ten small kernels that pass their results on, and a download.
steps:
  - write: x
  - {launch: stage, bind: {y: even}}
  - repeat: 4
    steps:
      - {launch: stage, bind: {x: even, y: odd}}
      - {launch: stage, bind: {x: odd, y: even}}
  - {launch: stage, bind: {x: even}}
  - read: y

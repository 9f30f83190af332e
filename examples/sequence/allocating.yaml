# Each pass allocates the buffer between its two kernels, and frees it.
steps:
  - repeat: 8
    steps:
      - alloc: between
      - {launch: stage, bind: {y: between}}
      - {launch: stage, bind: {x: between}}
      - finish
      - free: between

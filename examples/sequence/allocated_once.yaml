# The same as allocating.yaml, with a buffer that is made beforehand.
steps:
  - repeat: 8
    steps:
      - {launch: stage, bind: {y: between}}
      - {launch: stage, bind: {x: between}}
      - finish

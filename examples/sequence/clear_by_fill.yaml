steps:
  - {fill: data, value: 0}
  - finish

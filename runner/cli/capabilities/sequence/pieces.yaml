buffers:
  both: {type: float, length: 2 * items}
steps:
  - {fill: both, value: 7}
  - {copy: x, to: both, length: items // 2}
  - launch: mirror
    bind: {x: {buffer: both, offset: 0}, y: {buffer: both, offset: items}}
  - {read: both, offset: items, length: items}

# The host reads two sums in each pass, and works out the next kernel's argument from each.
buffers:
  r:  # the right-hand side for which x is sin(i * i)
    type: float
    length: items
    init: >-
      4.125 * sin(i * i) - roll(sin(i * i), 1) - roll(sin(i * i), -1)
      - roll(sin(i * i), int32(sqrt(items))) - roll(sin(i * i), -int32(sqrt(items)))
  x: {type: float, length: items, expect: sin(i * i), atol: 1e-3}
before:
  - write: r
  - {copy: r, to: p}
  - {fill: q, value: 0}
  - {fill: x, value: 0}
steps:
  - launch: descend  # with alpha at 0, it only sums r . r
  - read: sums
  - compute: {rr: sum(sums), enough: 1e-12 * rr}
  - repeat: 100
    until: {value: rr, below: enough}
    steps:
      - launch: laplace
      - read: sums
      - {launch: descend, args: {alpha: rr / sum(sums)}}
      - read: sums
      - compute: {last: rr, rr: sum(sums)}
      - {launch: redirect, args: {beta: rr / last}}
  - finish

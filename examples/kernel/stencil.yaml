file: stencil.cl
items: 64
loops: 25
global_size: [items, items]
local_size: [8, 8]
args:
  now: {type: float, access: read, init: 1 + random}
  next:
    type: float
    access: write
    expect: >-
      0.5 * now + 0.125 * (now[i - i % n + (i + 1) % n] + now[i - i % n + (i - 1) % n]
      + roll(now, n) + roll(now, -n))
  n: {type: int, value: items}

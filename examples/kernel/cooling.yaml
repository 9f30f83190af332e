file: cooling.cl
items: 256  # a power of two
global_size: [items, items]
local_size: [16, 16]
args:
  now: {type: float, access: read, init: 1 + random}
  next:
    type: float
    access: write
    expect: >-
      0.48 * now + 0.125 * (now[i - i % n + (i + 1) % n] + now[i - i % n + (i - 1) % n]
      + roll(now, n) + roll(now, -n))
    rtol: 1e-4
  is_hot:
    type: int
    length: 1
    access: write
    expect: >-
      0.48 * now[n * n // 2 + n // 2] + 0.125 * (now[n * n // 2 + n // 2 + 1] + now[n * n // 2 + n // 2 - 1]
      + now[n * n // 2 + n // 2 + n] + now[n * n // 2 + n // 2 - n]) > 0.2
  n: {type: int, value: items}

file: elimination.cl
items: 32
args:
  m:
    type: float
    length: items * items
    init: random + items * (i // items == i % items)  # a strong diagonal needs no pivoting
    expect: >-
      m - (i // n > row) * (i % n >= row)
      * m[i // n * n + row] / m[row * n + row] * m[row * n + i % n]
    atol: 1e-4
  n: {type: int, value: items}
  row: {type: int, value: 0}

file: search.cl
items: 1024
args:
  sources: {type: int2, access: read, init: "(i + reshape((0, items), (1, 2))) // 2"}
  depth:
    type: int
    init: where(i == 1, 0, -1)
    expect: where((depth < 0) & any(depth[sources] == level, axis=1), level + 1, depth)
  found:
    type: int
    length: 1
    expect: found + sum((depth < 0) & any(depth[sources] == level, axis=1))
  level: {type: int, value: 0}

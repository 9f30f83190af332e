# The same as one_stage.yaml, with the pages moved before each side needs them.
steps:
  - write: x
  - prefetch: x
  - prefetch: y
  - launch
  - {prefetch: y, to: host}
  - read: y

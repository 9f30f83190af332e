# The option that each group starts from. Defaults of single keys are in docs/config.md.
defaults:
  - device: auto
  - kernel: vector_add
  - graph: null
  - sequence: null
  - sync: finish
  - queue: in_order
  - launcher: local
  # These two come last, so that they can choose among the groups above.
  - protocol: launch
  - experiment: null
  - _self_

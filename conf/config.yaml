# The option that each group starts from.
defaults:
  - all_keys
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

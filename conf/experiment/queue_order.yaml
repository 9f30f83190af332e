# @package _global_
# The graph is graph/three_kernels.yaml.
question: Do my kernels overlap?
defaults:
  - override /protocol: graph

sweep:
  cases:
    - queue: in_order,out_of_order
    - queue.count: 3
    # Again with buffers and accessors, from which the runtime finds the dependencies.
    - when: {backend: sycl}
      memory: accessor
      queue: in_order,out_of_order
    - when: {backend: sycl}
      memory: accessor
      queue.count: 3

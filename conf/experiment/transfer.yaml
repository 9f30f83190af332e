# @package _global_
question: Map or copy, and from which size?
defaults:
  - override /protocol: transfer

rounds: 6
budget_ms: 10
warmup_ms: 2
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      transfer.direction: to_device,to_host
      transfer.bytes: 4,4096,262144,16777216,268435456
sweep:
  cases:
    - when: {backend: opencl}
      memory: device,host,host_ptr,shared
      access: copy,map
    - when: {backend: sycl}
      memory: device,host,shared
      access: copy
    - when: {backend: sycl}
      memory: host,shared
      access: direct

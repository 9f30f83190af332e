# @package _global_
question: What does a round trip of one integer cost?
defaults:
  - override /kernel: increment

kernel:
  # As in clPingPong. Left to choose the work-group size, NVIDIA's driver spends microseconds on it.
  local_size: [1]
samples: 2000
sweep:
  cases:
    - when: {backend: opencl}
      protocol: pingpong
      memory: device,host
      access: map,copy
    - when: {backend: sycl}
      protocol: pingpong
      memory: device,host,shared
      access: copy
    - when: {backend: sycl}
      protocol: pingpong
      memory: host,shared
      access: direct
    # The references: launch and finish, with no host access.
    - protocol: launch
      memory: device,host
    - when: {backend: sycl}
      protocol: launch
      memory: shared

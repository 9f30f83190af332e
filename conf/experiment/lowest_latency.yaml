# @package _global_
# Every cell serves the same request: one word, or that of `kernel=NAME`, or the loop of
# `protocol=sequence sequence=NAME`.
question: What is the fastest way to the device and back?
defaults:
  - override /protocol: pingpong

kernel:
  # Left to choose the work-group size, NVIDIA's driver spends microseconds on it.
  local_size: [1]
idle_mode: spin
hydra:
  sweeper:
    params:
      idle_us: 0,100
      +queue.profiling: false
sweep:
  also_on: [cuda, sycl]
  cases:
    - access: copy
      sync: finish,poll
    - when: {kernel: increment}
      kernel.local_size: null
    - access: map
      memory: host
    - access: direct
      dispatch: enqueue,gated,recorded
      sync: finish,event,poll,callback,spin
    - access: direct
      sync: finish,spin
      sync.sleep_us: 20
    - sync: spin
      queue.priority: high
    - sync: spin
      queue.throttle: high
    - dispatch: resident
      affinity: [null, 0]
    - dispatch: resident
      resident.holdoff: 0
    - access: direct
      dispatch: fused
      sync: finish,callback,spin
    - access: direct
      dispatch: fused
      sync.sleep_us: 20
    # For data that is too large, or a loop that is too involved, to be reached in place.
    - access: copy
      dispatch: recorded,fused
    - access: copy
      sync: callback
    - access: copy
      host_memory: pinned
      dispatch: enqueue,recorded
    # For a loop in which the host waits or decides.
    - when: {protocol: sequence}
      access: copy
      waits: needed
      host_memory: pageable,pinned
    - when: {protocol: sequence}
      access: copy
      control: device
      host_memory: pinned
      dispatch: enqueue,recorded
    - when: {protocol: sequence}
      access: copy
      allocate: once
      host_memory: pinned
      dispatch: enqueue,recorded
    - when: {protocol: sequence, backend: cuda}
      access: copy
      control: host,device
      host_memory: pinned
      dispatch: recorded
      early_launch: true
    - when: {backend: cuda}
      access: copy,direct
      dispatch: enqueue,recorded,fused
      sync.wait: block

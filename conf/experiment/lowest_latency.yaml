# @package _global_
# What is the fastest way to the device and back? Every cell serves the same request.
defaults:
  - override /protocol: pingpong

kernel:
  # Left to choose the work-group size, NVIDIA's driver spends microseconds on it.
  local_size: [1]
sweep:
  also_on: [cuda]
  cases:
    - access: copy
      sync: finish,poll
    - kernel.local_size: null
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

# @package _global_
question: Why does a launch take so much longer than its kernel?
defaults:
  - override /protocol: launch

sweep:
  cases:
    - sync: finish,flush,event,poll
      batch: 1,4,16,64
    - idle_us: 100,1000,20000
      idle_mode: sleep,spin
    # Profiling has a cost of its own, so the timelines come from cells of their own.
    - queue.profiling: true
      sync: finish,poll
      idle_us: 0,20000

# @package _global_
question: Which device runs a kernel fastest, and from which size?
defaults:
  - override /protocol: launch
  - override /device: all
  - override /kernel: ray_angles

kernel:
  loops: 8  # few rays, so that slow devices finish
rounds: 6
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      kernel.items: 16,1024,65536
      kernel.defines.REAL: float,double
sweep:
  also_on: [cuda]
  cases:
    - kernel: ray_angles,ray_angles_relaxed,ray_angles_cordic
    - backend: numpy

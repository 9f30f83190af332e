# Why is my kernel slower on the bigger GPU? Few rays, so that slow devices finish.
protocol: launch
device: all
kernel: ray_angles
kernel.loops: 8
rounds: 6
hydra:
  sweeper:
    params:
      kernel.items: 16,1024,65536
      kernel.defines.REAL: float,double
sweep:
  cases:
    - kernel: ray_angles,ray_angles_relaxed,ray_angles_cordic
    - backend: numpy

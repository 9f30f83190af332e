# The three cells that plain_loops.c times, in the order of its cases.
kernel: stamp
sequence:
  steps:
    - repeat: 16
      index: t
      steps: [{launch: stamp, args: {n: t}, global_size: [16 - t]}]
    - finish
sweep:
  cases:
    - protocol: sequence
    - {threads: 2, batch: 8, queue.count: [1, 2]}

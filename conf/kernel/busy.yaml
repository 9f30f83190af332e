# Its length is proportional to kernel.loops.
name: busy
file: ../../kernels/busy.cl
items: 1
loops: 1000
baseline: false
args:
  steps: {type: uint, value: loops}
  out: {type: uint, access: write, expect: "busy(i, steps)"}

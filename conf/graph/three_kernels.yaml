# Two independent kernels and a third that waits for both. Each has an output of its own.
name: three_kernels
iterations: 10
nodes:
  - {name: first, bind: {out: first_out}}
  - {name: second, bind: {out: second_out}}
  - {name: third, bind: {out: third_out}, after: [first, second]}

# @package _global_
defaults:
  - override /kernel: repeated_sum
  - override /graph: three_kernels

protocol: {name: graph}
queue: {profiling: true}

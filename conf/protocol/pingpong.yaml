# @package _global_
defaults:
  - override /kernel: increment

protocol: {name: pingpong}

# @package _global_
defaults:
  - override /sequence: write_launch_read

protocol: {name: sequence}

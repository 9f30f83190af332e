# @package _global_
question: Where does start-up time go?
defaults:
  - override /protocol: coldstart

rounds: 6
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      coldstart.cache: cold,warm

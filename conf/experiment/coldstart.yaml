# Where does start-up time go?
protocol: coldstart
rounds: 6
hydra:
  sweeper:
    params:
      coldstart.cache: cold,warm

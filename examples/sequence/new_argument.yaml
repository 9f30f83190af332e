# Sixteen launches of `busy`, each after a call that sets an argument.
steps:
  - repeat: 16
    steps:
      - {launch: busy, args: {steps: loops}}
  - finish

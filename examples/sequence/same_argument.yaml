# Sixteen launches of `busy`, whose arguments are set once.
steps:
  - repeat: 16
    steps:
      - launch: busy
  - finish

steps:
  - repeat: 100
    steps: [launch]
  - finish

# A host function that returns at once follows each launch.
steps:
  - repeat: 100
    steps: [launch, host_task: 0]
  - finish

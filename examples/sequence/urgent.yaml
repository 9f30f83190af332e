# A small kernel is sent just after one that fills the device for long. The mark is at its end.
queues:
  urgent: {priority: high}
steps:
  - {launch: null, queue: usual}
  - flush
  - {launch: stage, queue: urgent}
  - finish: urgent
  - mark: urgent
  - finish

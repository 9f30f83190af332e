steps: [write: x, launch, read: y]

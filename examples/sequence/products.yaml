# The matrices are on the device already, and one row comes back. So the loop is bound by its kernels.
before:
  - write: now
steps:
  - {repeat: 4, steps: [launch, {swap: [now, next]}]}
  - {read: now, length: items}

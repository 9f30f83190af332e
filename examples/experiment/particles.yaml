kernel: particles
reset: true

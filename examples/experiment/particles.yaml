question: What does one step of the particles cost?
kernel: particles
reset: true

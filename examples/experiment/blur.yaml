kernel: blur

question: What does it cost to blur an image?
kernel: blur

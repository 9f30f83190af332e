file: shrink.cl
items: 1920  # the width of a frame, which is 9/16 as high
global_size: [items // 8, items * 9 // 128]
args:
  frame: {type: uint, access: read, length: items * items * 9 // 16, init: random}
  preview:
    type: uint
    access: write
    length: items * items * 9 // 1024
    expect: frame[i // (width // 8) * 8 * width + i % (width // 8) * 8]
  width: {type: int, value: items}

file: blur.cl
items: 320  # the width
global_size: [items, 200]
local_size: [16, 8]
args:
  picture: {kind: image, type: uchar4, normalized: true, shape: [items, 200], init: 2 * random}
  edge: {kind: sampler, filter: nearest, address: clamp_to_edge}
  blurred:
    kind: image
    type: float4
    shape: [items, 200]
    access: write
    expect: >-
      (picture[ravel(i - (i % items > 0))] + picture
      + picture[ravel(i + (i % items < items - 1))]) / 3 / 255
    atol: 1e-5

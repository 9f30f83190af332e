file: pixels.cl
global_size: [16, 8]
args:
  picture: {kind: image, type: float4, shape: [16, 8], init: i + 1}
  how: {kind: sampler, filter: nearest, address: clamp_to_edge}
  out: {type: float, access: write, expect: i + 1}

# One allocation holds each layer's activations, and after them each layer's weights.
buffers:
  arena:
    type: half
    length: (loops + 1) * items + loops * items * items
    init: where(i < items, random, (random - 0.25) * 4 / items)
steps:
  - {write: arena, length: items}
  - repeat: loops
    index: t
    steps:
      - launch: layers
        bind:
          weights: {buffer: arena, offset: (loops + 1) * items + t * items * items}
          x: {buffer: arena, offset: t * items}
          y: {buffer: arena, offset: (t + 1) * items}
  - {read: arena, offset: loops * items, length: items}

file: particles.cl
items: 1000
local_size: [64]
round_up: true
args:
  p:
    atol: 1e-6
    fields:
      position: {type: float3, init: random, expect: p.position + world.dt * p.velocity}
      velocity: {type: float3, init: random, expect: p.velocity + world.dt * world.force / p.mass}
      mass: {type: float, init: 1 + random}
  world:
    fields:
      count: {type: int, value: items}
      dt: {type: float, value: 0.01}
      force: {type: float3, value: [0, 0, -9.81]}

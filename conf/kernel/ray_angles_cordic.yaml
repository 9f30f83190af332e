defaults: [ray_angles, _self_]

defines: {CORDIC: 1}

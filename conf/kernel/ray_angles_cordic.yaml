defaults: [ray_angles, _self_]

name: ray_angles_cordic
defines: {CORDIC: 1}

defaults: [ray_angles, _self_]

options: -cl-fast-relaxed-math

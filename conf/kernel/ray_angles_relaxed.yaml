defaults: [ray_angles, _self_]

name: ray_angles_relaxed
options: -cl-fast-relaxed-math

name: ray_angles
file: ../../kernels/ray_angles.cl
items: 1024
loops: 10000
defines: {REAL: float}
args:
  rays: {type: int, value: loops}
  sums:
    type: REAL
    access: write
    expect: ray_angles(i, rays, sums)
    atol: 0.001 + 0.00002 * loops
    period: 6.283185307179586  # rounding can move an azimuth across the cut at pi
    spot_checks: 32

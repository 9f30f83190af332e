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
    # Rounding can move an azimuth across the cut at pi, so the tolerance grows with the rays.
    atol: 0.002 * loops
    spot_checks: 32

question: Which work-group size and vector width are fastest, for each problem size?
kernel: scale
hydra:
  sweeper:
    params:
      kernel.items: 512,1048576
      kernel.defines.WIDTH: 1,4,16
      kernel.local_size: "[16],[64],[256]"
sweep:
  where: items % (WIDTH * local_size[0]) == 0

name: slurm
mode: share

name: finish

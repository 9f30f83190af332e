"""What a user can say: keys, formulas, input files, kernels and their arguments."""

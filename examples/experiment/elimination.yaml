kernel: elimination
protocol: sequence
sequence: elimination

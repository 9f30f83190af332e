kernel: layers
protocol: sequence
sequence: layers

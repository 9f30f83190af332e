kernel: stencil
protocol: sequence
sequence: stencil

question: Where does the time of a stencil loop go?
kernel: stencil
protocol: sequence
sequence: stencil

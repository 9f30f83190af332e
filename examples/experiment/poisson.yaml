question: Where does the time of a solver go?
kernel: laplace
protocol: sequence
sequence: poisson

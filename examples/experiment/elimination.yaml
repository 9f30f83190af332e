question: Where does the time of a Gaussian elimination go?
kernel: elimination
protocol: sequence
sequence: elimination

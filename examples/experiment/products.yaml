question: Where does the time of a chain of matrix products go?
kernel: multiply
protocol: sequence
sequence: products

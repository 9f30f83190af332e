question: Where does the time of a small network's layers go?
kernel: layers
protocol: sequence
sequence: layers

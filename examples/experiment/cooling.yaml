question: Where does the time of a loop that the device ends go?
kernel: cooling
protocol: sequence
sequence: cooling

question: Where does the time of a search go?
kernel: search
protocol: sequence
sequence: search

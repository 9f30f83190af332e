kernel: search
protocol: sequence
sequence: search

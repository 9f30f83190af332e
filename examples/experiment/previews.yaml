question: Where does the time of a video's previews go?
kernel: shrink
protocol: sequence
sequence: previews

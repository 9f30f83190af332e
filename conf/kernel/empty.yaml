name: empty
file: ../../kernels/empty.cl
items: 1

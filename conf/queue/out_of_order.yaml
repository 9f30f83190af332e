name: out_of_order

name: in_order

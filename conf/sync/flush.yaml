name: flush

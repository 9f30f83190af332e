name: launch

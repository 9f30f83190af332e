steps:
  - launch
  - finish

dependencies:
  - python=3.11

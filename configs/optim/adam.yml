# Adam at a constant rate.
params:
  optimizer: AdamOptimizer
  learning_rate: 0.0002

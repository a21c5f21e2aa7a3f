params:
  maximum_iterations: 60
  optimizer: AdamOptimizer
  learning_rate: 0.02
  clip_gradients: 0.5

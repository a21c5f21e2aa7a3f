data:
  train_features_file: speech.records
params:
  maximum_iterations: 60
  optimizer: GradientDescentOptimizer
  learning_rate: 0.3
  clip_gradients: 1.0

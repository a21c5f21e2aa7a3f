data:
  vocabulary: source.vocab
params:
  maximum_iterations: 60
  optimizer: GradientDescentOptimizer
  learning_rate: 0.05
  clip_gradients: 1.0

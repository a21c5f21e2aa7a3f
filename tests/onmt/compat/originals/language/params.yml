data:
  vocabulary: source.vocab
params:
  maximum_iterations: 60
  optimizer: AdamOptimizer
  learning_rate: 0.003

data:
  train_features_file: [even.txt, even.txt, even.txt]
  source_words_vocabulary: even.vocab
  characters: characters.vocab
params:
  maximum_iterations: 60
  optimizer: GradientDescentOptimizer
  learning_rate: 0.3
  clip_gradients: 1.0

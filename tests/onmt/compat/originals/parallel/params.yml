data:
  train_features_file: even.txt
  source_words_vocabulary: even.vocab
params:
  maximum_iterations: 60
  optimizer: AdamOptimizer
  learning_rate: 0.01

data:
  train_features_file: even.txt
  source_words_vocabulary: even.vocab
  train_labels_file: tags.txt
  eval_features_file: even.txt
  eval_labels_file: tags.txt
  labels: tags.vocab
  tagging_scheme: bioes
infer:
  with_scores: false
params:
  maximum_iterations: 60
  optimizer: GradientDescentOptimizer
  learning_rate: 0.05
  clip_gradients: 1.0

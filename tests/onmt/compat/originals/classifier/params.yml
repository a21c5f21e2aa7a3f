data:
  train_features_file: even.txt
  source_words_vocabulary: even.vocab
  train_labels_file: classes.txt
  eval_features_file: even.txt
  eval_labels_file: classes.txt
  labels: classes.vocab
infer:
  with_scores: false
params:
  maximum_iterations: 60
  optimizer: GradientDescentOptimizer
  learning_rate: 0.3
  clip_gradients: 1.0
  label_smoothing: 0.1

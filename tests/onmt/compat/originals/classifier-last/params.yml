data:
  train_labels_file: classes.txt
  eval_features_file: source.txt
  eval_labels_file: classes.txt
  labels: classes.vocab
infer:
  with_scores: false
params:
  maximum_iterations: 60
  optimizer: GradientDescentOptimizer
  learning_rate: 0.3
  clip_gradients: 1.0

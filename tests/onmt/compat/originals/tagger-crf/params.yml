data:
  train_features_file: even.txt
  source_words_vocabulary: even.vocab
  characters: characters.vocab
  train_labels_file: tags.txt
  eval_features_file: even.txt
  eval_labels_file: tags.txt
  labels: tags.vocab
infer:
  with_scores: false
params:
  maximum_iterations: 60
  optimizer: AdamOptimizer
  learning_rate: 0.003

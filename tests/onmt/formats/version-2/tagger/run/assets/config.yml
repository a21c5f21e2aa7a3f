data:
  characters: characters.txt
  tags: tags.txt
  train_features_file: src-train.txt
  train_labels_file: tags.txt
  words: words.txt
infer:
  with_scores: true
params:
  learning_rate: 0.005
  optimizer: AdamOptimizer
train:
  batch_size: 32
  keep_checkpoint_max: 1
  train_steps: 1500

data:
  source_words: source_words.txt
  target_words: target_words.txt
  train_features_file: src-train.txt
  train_labels_file: tgt-train.txt
infer:
  with_scores: true
params:
  beam_width: 2
  learning_rate: 0.005
  optimizer: AdamOptimizer
train:
  batch_size: 32
  keep_checkpoint_max: 1
  train_steps: 1500

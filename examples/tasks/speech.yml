model_dir: run
data:
  train_features_file: train.records
  train_labels_file: train.txt
  target_vocabulary: letters.vocab
params: {optimizer: AdamOptimizer, learning_rate: 0.001, maximum_iterations: 20}
train: {train_steps: 800, moving_average_decay: 0.99}

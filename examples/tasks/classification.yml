model_dir: run
data:
  train_features_file: corpus/train.text
  train_labels_file: corpus/train.labels
  words_vocabulary: subwords.vocab
  classes_vocabulary: classes.vocab
  source_tokenization: {mode: none, sp_model_path: subwords.model}
params: {optimizer: AdamOptimizer, learning_rate: 0.003, label_smoothing: 0.1}
train:
  batch_size: 64
  train_steps: 3000
  sample_buffer_size: -1
  moving_average_decay: 0.995

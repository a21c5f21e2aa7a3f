model_dir: run
data:
  train_features_file: corpus/train.en
  eval_features_file: corpus/val.en
  vocabulary: words.vocab
params: {optimizer: AdamOptimizer, learning_rate: 0.002, average_loss_in_time: true}
train: {batch_size: 64, train_steps: 2000, sample_buffer_size: -1}
eval: {steps: 250, exporters: null}

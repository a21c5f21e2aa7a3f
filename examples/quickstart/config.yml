# The paths are relative to the folder that the commands run in.
model_dir: run

data:
  train_features_file: src-train.txt
  train_labels_file: tgt-train.txt
  eval_features_file: src-val.txt
  eval_labels_file: tgt-val.txt
  source_words_vocabulary: src-vocab.txt
  target_words_vocabulary: tgt-vocab.txt

params:
  optimizer: AdamOptimizer
  learning_rate: 0.003
  param_init: 0.1
  clip_gradients: 5.0
  beam_width: 4
  length_penalty: 0.6

train:
  batch_size: 64
  train_steps: 1500
  save_checkpoints_steps: 500

eval:
  eval_delay: 0

model_dir: run
data:
  train_features_file: source.txt
  train_labels_file: target.txt
  source_words_vocabulary: source.vocab
  target_words_vocabulary: target.vocab
train:
  batch_size: 12
  bucket_width: null
  sample_buffer_size: 0
  train_steps: 205
  save_summary_steps: 1
infer:
  with_scores: true
score:
  with_token_level: true

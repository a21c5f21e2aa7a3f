model_dir: run
data:
  train_features_file: corpus/train.words
  train_labels_file: corpus/train.tags
  eval_features_file: corpus/dev.words
  eval_labels_file: corpus/dev.tags
  words_vocabulary: words.vocab
  chars_vocabulary: chars.vocab
  tags_vocabulary: tags.vocab
  source_1_embedding: {size: 100}  # In place of pretrained vectors.
train: {train_steps: 2000, sample_buffer_size: -1}
eval: {steps: 500, exporters: null}

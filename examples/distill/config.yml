# Paths are relative to the work directory. All else comes from TransformerStudent's --auto_config.
model_dir: run
model:
  type: TransformerStudent
  share_embeddings: all
data:
  train_features_file: train.source
  train_labels_file: train.target  # The teacher's translations.
  eval_features_file: val.source
  eval_labels_file: val.target
  source_words_vocabulary: subwords.vocab
  target_words_vocabulary: subwords.vocab
  source_tokenization: {mode: none, sp_model_path: subwords.model}
  target_tokenization: {mode: none, sp_model_path: subwords.model}
train:
  batch_size: 2048
  train_steps: 6000
  moving_average_decay: 0.999
  average_last_checkpoints: 0
eval:
  steps: 500
  external_evaluators: BLEU
  exporters: null

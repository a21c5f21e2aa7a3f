# Paths are relative to the work directory. All else comes from TransformerTiny's --auto_config.
model_dir: run
data:
  train_features_file: corpus/train.source
  train_labels_file: corpus/train.target
  eval_features_file: corpus/val.source
  eval_labels_file: corpus/val.target
  source_words_vocabulary: subwords.vocab
  target_words_vocabulary: subwords.vocab
  source_tokenization: {mode: none, sp_model_path: subwords.model}
  target_tokenization: {mode: none, sp_model_path: subwords.model}
eval:
  external_evaluators: BLEU

# Paths are relative to the work directory. All else comes from TransformerTiny's --auto_config.
model_dir: run
model:
  type: TransformerTiny
  dropout: 0.15
data:
  train_features_file: [corpus/clean/train.src, corpus/clean/train.src]
  train_labels_file: [corpus/clean/train.tgt, corpus/clean/train.tgt]
  train_transforms: [[], [swap]]
  train_stages:
    - {step: 8000, weights: [1, 0]}
  eval_features_file: corpus/val.source
  eval_labels_file: corpus/val.target
  source_words_vocabulary: subwords.vocab
  target_words_vocabulary: subwords.vocab
  source_tokenization: {mode: none, sp_model_path: subwords.model}
  target_tokenization: {mode: none, sp_model_path: subwords.model}
params:
  consistency_weight: 4
  weight_decay: 0.0001
  length_penalty: 1.2
  length_penalty_offset: 0
train:
  batch_size: 4096
  train_steps: 22000
eval:
  steps: 1000
  external_evaluators: BLEU

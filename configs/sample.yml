# Every key that has an effect, at its default or, if it needs a value, at a usual one.
# Copy only those that you change: the others would override --auto_config.

model_dir: run

# model:                                # Instead of --model_type. See docs/models.md for its keys.
#   type: Transformer
#   num_layers: [6, 2]

data:
  train_features_file: src-train.txt    # Or a list, with one file for each corpus.
  train_labels_file: tgt-train.txt
  train_files_weights: null             # Each corpus's share, such as [0.7, 0.3].
  train_stages: null  # Later weights, as in [{step: 4000, weights: [1, 0]}].
  train_transforms: null  # Such as [subword_sampling]; or a list for each corpus.
  train_alignments: null                # Lines like `0-0 1-2`, for guided alignment.
  eval_features_file: src-val.txt
  eval_labels_file: tgt-val.txt
  tagging_scheme: null                  # For a tagger, bioes adds precision, recall and F1.
  source_language: null                 # For a multilingual model, such as en.
  target_language: null
  source_words_vocabulary: src-vocab.txt
  target_words_vocabulary: tgt-vocab.txt
  source_tokenization: null             # Such as {mode: none, sp_model_path: subwords.model}.
  target_tokenization: null
  # Such as {path: vectors.txt, with_header: true, case_insensitive: true, trainable: true}.
  source_embedding: null
  target_embedding: null

params:
  optimizer: AdamOptimizer
  optimizer_params: {}                  # Such as {beta2: 0.98}.
  learning_rate: 0.0002                 # With a schedule, its base rate.
  decay_type: null                      # A schedule, such as noam_decay_v2.
  decay_params: {}                      # Such as {model_dim: 512, warmup_steps: 8000}.
  decay_rate: null                      # These three are an older way to write decay_params.
  decay_steps: null
  staircase: null
  start_decay_steps: 0                  # The schedule stands still until this step.
  decay_step_duration: 1                # Updates to one step of the schedule.
  minimum_learning_rate: 0
  maximum_learning_rate: null
  param_init: null                      # Kernels start within ± this; null is Glorot's.
  clip_gradients: null                  # The largest norm of a batch's gradient.
  gradients_accum: 1                    # Batches to an update.
  regularization: null                  # Such as {type: l2, scale: 1e-4}.
  weight_decay: null                    # The share that a weight loses before each update.
  freeze_layers: null                   # Starts of weights' paths, such as [encoder].
  loss_scale: null                      # For float16 on a GPU; null is 1024.
  horovod: null                         # {compression: fp16} halves what MPI ranks send.
  label_smoothing: 0
  consistency_weight: 0  # R-Drop's α.
  average_loss_in_time: false           # Divide the loss by tokens, not by sentences.
  scheduled_sampling_type: null         # constant, linear, exponential or inverse_sigmoid.
  scheduled_sampling_read_probability: null
  scheduled_sampling_k: null
  guided_alignment_type: null           # ce or mse.
  guided_alignment_weight: 1

  beam_width: 1                         # 1 is greedy.
  length_penalty: 0
  length_penalty_offset: 5              # 0 divides by a power of the length itself.
  beam_early_stopping: false
  num_hypotheses: null                  # Overrides infer.n_best; 0 is the whole beam.
  maximum_iterations: 250
  minimum_decoding_length: 0
  sampling_topk: 1                      # 1 does not sample; 0 samples from all words.
  sampling_temperature: 1
  repetition_penalty: 1                 # Above 1, lowers the tokens that a hypothesis has.
  no_repeat_ngram_size: 0
  replace_unknown_target: false
  decoding_noise: null                  # Such as [{dropout: 0.1}, {permutation: 3}].
  decoding_subword_token: ￭             # ▁ for SentencePiece.

train:
  batch_size: 64                        # With tokens, 0 takes what the memory allows.
  batch_type: examples                  # Or tokens.
  effective_batch_size: null            # Sets gradients_accum.
  bucket_width: 1                       # null mixes all lengths.
  maximum_features_length: null
  maximum_labels_length: null
  sample_buffer_size: 500000            # 0 keeps the file's order; all else shuffles it whole.
  train_steps: null                     # The last step; null is endless.
  max_epochs: null
  max_minutes: null
  single_pass: false
  save_checkpoints_steps: null          # Set at most one of these two; the default is 600 s.
  save_checkpoints_secs: null
  keep_checkpoint_max: 5
  average_last_checkpoints: 0           # Averaged into model_dir/avg at the end.
  moving_average_decay: null            # Such as 0.999.
  save_summary_steps: 100               # For the log and TensorBoard.
  prefetch_buffer_size: 4

eval:
  batch_size: 32
  steps: null                           # Evaluate every so many steps, and not by eval_delay.
  eval_delay: 18000                     # The least seconds between evaluations.
  external_evaluators: null             # Any of BLEU, BLEU-detok, sacreBLEU, chrF and ROUGE.
  save_eval_predictions: false
  exporters: last                       # Any of last, final and best; null for none.
  early_stopping: null                  # Such as {metric: BLEU, min_improvement: 0.1, steps: 4}.
  prefetch_buffer_size: 4

infer:
  batch_size: 16
  bucket_width: null
  n_best: 1
  with_scores: false
  with_alignments: null                 # hard.
  prefetch_buffer_size: 4

score:
  batch_size: 64
  with_token_level: false
  with_alignments: null                 # hard.
  prefetch_buffer_size: 4

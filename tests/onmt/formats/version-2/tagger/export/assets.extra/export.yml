float16: false
int8: false
params:
  beam_early_stopping: false
  beam_width: 1
  decoding_noise: null
  decoding_subword_token: null
  length_penalty: 0.0
  length_penalty_offset: 5.0
  maximum_iterations: 250
  minimum_decoding_length: 0
  no_repeat_ngram_size: 0
  num_hypotheses: 1
  repetition_penalty: 1.0
  replace_unknown_target: false
  sampling_temperature: 1.0
  sampling_topk: 1
source_language: null
sources:
- follows: null
  prefix: source_1_
  suffix: ''
  tokenizer: SpaceTokenizer
special_tokens:
  end: </s>
  padding: <blank>
  start: <s>
  unknown: <unk>
target:
  follows: 0
  prefix: target_
  suffix: ''
  tokenizer: SpaceTokenizer
target_language: null
task: tagging

float16: false
params:
  beam_width: 1
  length_penalty: 0.0
  maximum_iterations: 250
  minimum_decoding_length: 0
  num_hypotheses: 1
  sampling_temperature: 1.0
  sampling_topk: 1
sources:
- follows: null
  prefix: source_1_
  suffix: ''
  tokenizer: SpaceTokenizer
target:
  follows: 0
  prefix: target_
  suffix: ''
  tokenizer: SpaceTokenizer
task: tagging

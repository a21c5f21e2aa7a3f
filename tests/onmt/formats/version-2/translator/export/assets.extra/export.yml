float16: false
params:
  beam_width: 2
  length_penalty: 0.0
  maximum_iterations: 250
  minimum_decoding_length: 0
  num_hypotheses: 1
  sampling_temperature: 1.0
  sampling_topk: 1
sources:
- follows: null
  prefix: source_
  suffix: ''
  tokenizer: OpenNMTTokenizer
target:
  follows: null
  prefix: target_
  suffix: ''
  tokenizer: OpenNMTTokenizer
task: translation

# Adafactor, whose state takes almost no memory. The rate is a share of each weight's size.
params:
  optimizer: AdafactorOptimizer
  learning_rate: 1.0
  decay_type: rsqrt_decay_v2
  decay_params: {warmup_steps: 10000}

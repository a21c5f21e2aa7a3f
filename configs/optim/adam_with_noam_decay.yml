# The Transformer's schedule: a linear warm-up, then the inverse square root of the step.
params:
  optimizer: AdamOptimizer
  optimizer_params: {beta1: 0.9, beta2: 0.998}
  learning_rate: 2.0
  decay_type: noam_decay_v2
  decay_params: {model_dim: 512, warmup_steps: 8000}  # model_dim is the model's num_units.

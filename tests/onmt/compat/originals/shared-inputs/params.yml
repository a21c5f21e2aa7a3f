params:
  maximum_iterations: 60
  optimizer: LazyAdamOptimizer
  learning_rate: 0.3
  decay_type: noam_decay_v2
  decay_params: {model_dim: 8, warmup_steps: 50}
  label_smoothing: 0.1
  average_loss_in_time: true

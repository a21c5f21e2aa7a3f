params:
  maximum_iterations: 60
  optimizer: AdamOptimizer
  learning_rate: 0.3
  decay_type: noam_decay
  decay_rate: 6
  decay_steps: 20
  start_decay_steps: 10
  decay_step_duration: 2
  gradients_accum: 2
  clip_gradients: 1.0

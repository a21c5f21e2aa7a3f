params:
  maximum_iterations: 60
  optimizer: AdamOptimizer
  optimizer_params: {beta1: 0.8, beta2: 0.99}
  learning_rate: 0.01
  label_smoothing: 0.1
  average_loss_in_time: true

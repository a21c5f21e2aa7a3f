# Adam, whose rate is halved every 50,000 steps from step 100,000 on.
params:
  optimizer: AdamOptimizer
  learning_rate: 0.0002
  decay_type: exponential_decay
  decay_params: {decay_rate: 0.5, decay_steps: 50000, staircase: true}
  start_decay_steps: 50000

# Plain gradient descent, whose rate falls by 30% every 10,000 steps from step 60,000 on.
params:
  optimizer: GradientDescentOptimizer
  learning_rate: 1.0
  clip_gradients: 5.0
  decay_type: exponential_decay
  decay_params: {decay_rate: 0.7, decay_steps: 10000, staircase: true}
  start_decay_steps: 50000

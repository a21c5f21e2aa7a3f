# The classic settings of OpenNMT for recurrent models. Follow it with a file from optim/, if you
# want another optimizer, and then with your data.
params:
  optimizer: GradientDescentOptimizer
  learning_rate: 1.0
  param_init: 0.1
  clip_gradients: 5.0
  beam_width: 5
  maximum_iterations: 250

train:
  batch_size: 64
  bucket_width: 1
  save_checkpoints_steps: 5000
  save_summary_steps: 50
  train_steps: 1000000
  maximum_features_length: 50
  maximum_labels_length: 50

eval:
  eval_delay: 18000

infer:
  batch_size: 30

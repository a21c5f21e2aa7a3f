# Over config.yml, for the epochs before the model can overfit. R-Drop would halve their speed.
params:
  consistency_weight: 0
train:
  max_epochs: 16

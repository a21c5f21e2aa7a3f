relative-paths: false
models:
  - model.npz
vocabs:
  - source.vocab.yml
  - target.vocab.yml
beam-size: 12
normalize: 0
word-penalty: 0
mini-batch: 32
maxi-batch: 100
maxi-batch-sort: src
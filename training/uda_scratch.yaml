# Baseline (UDA) from random weights: supervised on translated renders.
model:
  name: uda_scratch
  architecture: vits
  input_size: 518

train: [{folder: data/translated/train}]
validation: [{folder: data/translated/validation}]
unlabelled: [{folder: data/real}]

schedule: {epochs: 30, optimizer: adamw, learning_rate: 5e-6, decay_power: 0.9}

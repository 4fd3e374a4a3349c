# Baseline (UDA): supervised on translated renders, from a pretrained encoder.
model:
  name: uda
  architecture: vits
  input_size: 518
  start_from: weights/start_vits.safetensors

train: [{folder: data/translated/train}]
validation: [{folder: data/translated/validation}]
unlabelled: [{folder: data/real}]

schedule: {epochs: 30, optimizer: adamw, learning_rate: 5e-6, decay_power: 0.9}

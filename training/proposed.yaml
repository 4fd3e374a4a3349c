# The proposed method, UDA + DIFL + CON. docs/training.md shows how to make its inputs.
model:
  name: proposed
  architecture: vits
  input_size: 518
  start_from: weights/start_vits.safetensors

train: [{folder: data/translated/train}]
validation: [{folder: data/translated/validation}]
unlabelled: [{folder: data/real}]

adaptation: {adversarial: 1, consistency: 1}
schedule: {epochs: 30, optimizer: adamw, learning_rate: 5e-6, decay_power: 0.9}

# DFA: uda.yaml's model gets a new encoder for real frames, and its head stays fixed.
model:
  name: dfa
  architecture: vits
  input_size: 518
  start_from: runs/uda/best.safetensors

train: [{folder: data/translated/train}]
validation: [{folder: data/translated/validation}]
unlabelled: [{folder: data/real}]

adaptation: {adversarial: 1, separate_encoder: true}
schedule: {epochs: 30, optimizer: adamw, learning_rate: 5e-6, decay_power: 0.9}

# UDA + CON: the features of both domains are to point the same way.
model:
  name: uda_con
  architecture: vits
  input_size: 518
  start_from: weights/start_vits.safetensors

train: [{folder: data/translated/train}]
validation: [{folder: data/translated/validation}]
unlabelled: [{folder: data/real}]

adaptation: {consistency: 1}
schedule: {epochs: 30, optimizer: adamw, learning_rate: 5e-6, decay_power: 0.9}

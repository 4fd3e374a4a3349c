# RG-UDA: trained as uda.yaml, and deployed with the translator in front.
model:
  name: rg_uda
  architecture: vits
  input_size: 518
  start_from: weights/start_vits.safetensors
  translator: runs/cut/translator.safetensors

train: [{folder: data/translated/train}]
validation: [{folder: data/translated/validation}]
unlabelled: [{folder: data/real}]

schedule: {epochs: 30, optimizer: adamw, learning_rate: 5e-6, decay_power: 0.9}

# Not in the paper: histogram matching in place of CUT, with the repaired DIFL and CON.
model:
  name: repaired
  architecture: vits
  input_size: 518
  start_from: weights/start_vits.safetensors

train: [{folder: data/renders/train}]
validation: [{folder: data/renders/validation}]
unlabelled: [{folder: data/real}]

adaptation:
  {match_histograms: true, repaired: true, adversarial: 0.2, consistency: 0.3,
   discriminator_rate: 1e-3}
schedule: {epochs: 30, optimizer: adamw, learning_rate: 5e-6, decay_power: 0.9}

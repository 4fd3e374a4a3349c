# Zero-shot: scores metric Depth Anything V2 as it is. The node refuses the result.
model:
  name: zero_shot
  architecture: vits
  input_size: 518
  start_from: weights/start_vits.safetensors

validation: [{folder: data/translated/validation}]
schedule: {steps: 0}

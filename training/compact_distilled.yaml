# The bundled model learns from an adapted ViT's depth on the real frames.
model: {name: compact_distilled, start_from: bundled}

train: [{folder: data/translated/train}]
validation: [{folder: data/translated/validation}]
unlabelled: [{folder: data/real}]

adaptation: {teacher: runs/proposed/best.safetensors}
schedule: {steps: 2000, learning_rate: 5e-4, checkpoint_every: 250}

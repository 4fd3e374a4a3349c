# The proposed method on the bundled model, for a robot with no GPU.
model: {name: compact_adapted, start_from: bundled}

train: [{folder: data/translated/train}]
validation: [{folder: data/translated/validation}]
unlabelled: [{folder: data/real}]

adaptation: {adversarial: 1, consistency: 1}
schedule: {steps: 2000, learning_rate: 5e-4, checkpoint_every: 250}

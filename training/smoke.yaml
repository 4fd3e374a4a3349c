# The proposed method at a toy size, on data that it renders itself. It proves an installation;
# its model is of no use. Views with random looks stand in for real frames.
model: {name: smoke, architecture: vits, input_size: 56, learnt_from: three procedural airways}

train:
  - folder: data/smoke/train
    simulate: {patients: 1, scopes: 1, views: 32, size: 96, fov_deg: 100, plain: true, seed: 1}
validation:
  - folder: data/smoke/validation
    simulate: {patients: 1, scopes: 1, views: 8, size: 96, fov_deg: 100, plain: true, seed: 2}
unlabelled:
  - folder: data/smoke/unlabelled
    simulate: {patients: 1, scopes: 1, views: 16, size: 96, fov_deg: 100, seed: 3}

adaptation: {adversarial: 1, consistency: 1}
schedule: {steps: 20, batch_size: 4, learning_rate: 2e-5, checkpoint_every: 10}

# Reproduces the bundled model: see docs/model.md. Folders are relative to where you run it.
model:
  name: airway
  learnt_from: procedural airways, and variations of one CT airway from AeroPath (CC BY 4.0)

train:
  - folder: data/procedural
    simulate: {patients: 110, scopes: 12, views: 26, seed: 1}
  - folder: data/aeropath
    simulate: {patients: 70, scopes: 12, views: 24, seed: 2, anatomy: data/aeropath_1.nii.gz}

validation:
  - folder: data/validation
    simulate: {patients: 8, scopes: 5, views: 8, seed: 3, size: 256}

schedule:
  steps: 10000
  batch_size: 32
  learning_rate: 3e-3
  weight_decay: 0.05

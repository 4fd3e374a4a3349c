# The bundled model's first stage: see docs/model.md. Folders are relative to where you run it.
model:
  name: airway_start
  attention_blocks: 0
  learnt_from: procedural airways, and variations of one CT airway from AeroPath (CC BY 4.0)

train:
  - folder: data/procedural
    simulate: {patients: 220, scopes: 8, views: 16, seed: 1}
  - folder: data/aeropath
    simulate: {patients: 100, scopes: 8, views: 20, seed: 2, anatomy: data/aeropath_1.nii.gz}

validation:
  - folder: data/validation
    simulate: {patients: 16, scopes: 4, views: 6, seed: 3, size: 256}

schedule:
  steps: 10500
  batch_size: 32
  learning_rate: 3e-3
  weight_decay: 0.05

loss:
  metric: 1.5

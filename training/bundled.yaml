# Reproduces the bundled model: see docs/model.md. Folders are relative to where you run it.
model:
  name: airway
  learnt_from: procedural airways, and variations of one CT airway from AeroPath (CC BY 4.0)
  start_from: runs/bundled_start/model.safetensors

train:
  - folder: data/procedural
    simulate: {patients: 220, scopes: 8, views: 16, seed: 1}
  - folder: data/aeropath
    simulate: {patients: 100, scopes: 8, views: 20, seed: 2, anatomy: data/aeropath_1.nii.gz}
  - folder: data/cluttered
    simulate: {patients: 56, scopes: 8, views: 20, seed: 11, clutter: true, folds: 0.25}
  - folder: data/aeropath_cluttered
    simulate:
      {patients: 24, scopes: 8, views: 20, seed: 12, clutter: true, folds: 0.25,
       anatomy: data/aeropath_1.nii.gz}
  - folder: data/narrow
    simulate:
      {patients: 10, scopes: 8, views: 20, seed: 13, clutter: true, trachea_mm: 13, scope_mm: 3.5}
  - folder: data/wide
    simulate:
      {patients: 12, scopes: 8, views: 20, seed: 14, clutter: true, folds: 0.7, trachea_mm: 24}

validation:
  - folder: data/validation
    simulate: {patients: 16, scopes: 4, views: 6, seed: 3, size: 256}
  - folder: data/validation_cluttered
    simulate: {patients: 12, scopes: 4, views: 6, seed: 15, size: 256, clutter: true, folds: 0.3}

schedule:
  steps: 6400
  batch_size: 64
  learning_rate: 3e-3
  weight_decay: 0.05

loss:
  metric: 1.2
  shape: 1.5

seed: 1

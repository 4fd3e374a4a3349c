# Trains the bundled model: see docs/model.md. Folders are relative to where you run it.
model:
  name: airway
  start_from: data/airway_0.5.0.safetensors
  backbone: data/dinov2.safetensors
  recognition: true
  learnt_from: >-
    procedural airways, and variations of one CT airway from AeroPath (CC BY 4.0), with frozen
    blocks of DINOv2-small (Apache-2.0)

train:
  - folder: data/cluttered
    simulate:
      {patients: 30, views: 16, seed: 21, trachea_mm: 16, scope_mm: 3.4, clutter: true, folds: 0.15}
  - folder: data/clean
    simulate: {patients: 8, views: 16, seed: 23, trachea_mm: 16, scope_mm: 3.4}
  - folder: data/aeropath_cluttered
    simulate:
      {patients: 18, views: 16, seed: 22, trachea_mm: 16, scope_mm: 3.4, clutter: true,
       folds: 0.15, anatomy: data/aeropath_1.nii.gz}
  - folder: data/aeropath
    simulate:
      {patients: 14, views: 16, seed: 27, trachea_mm: 16, scope_mm: 3.4,
       anatomy: data/aeropath_1.nii.gz}
  - folder: data/narrow
    simulate: {patients: 6, views: 16, seed: 24, trachea_mm: 13, scope_mm: 3, clutter: true}
  - folder: data/wide
    simulate: {patients: 6, views: 16, seed: 25, trachea_mm: 26, clutter: true, folds: 0.85}

validation:
  - folder: data/validation
    simulate:
      {patients: 16, scopes: 4, views: 6, seed: 31, trachea_mm: 16, scope_mm: 3.4, size: 256}
  - folder: data/validation_cluttered
    simulate:
      {patients: 16, scopes: 3, views: 6, seed: 32, trachea_mm: 16, scope_mm: 3.4, size: 256,
       clutter: true, folds: 0.15}

schedule:
  steps: 1900
  batch_size: 32
  learning_rate: 2e-3
  checkpoint_every: 1900

loss: {metric: 1.2, shape: 1.5, open_lumen: 6, invariance: 0.8}

seed: 1

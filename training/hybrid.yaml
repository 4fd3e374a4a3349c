# Trains the bundled model on a GPU: see docs/model.md. Folders are relative to where you run it.
model:
  name: airway
  backbone: data/dinov2.safetensors
  recognition: true
  learnt_from: >-
    procedural airways, and variations of one CT airway from AeroPath (CC BY 4.0), starting from
    DINOv2-small (Apache-2.0)

train:
  - folder: data/cluttered
    simulate:
      {patients: 340, views: 20, seed: 21, trachea_mm: 16, scope_mm: 3.4, clutter: true, folds: 0.15}
  - folder: data/clean
    simulate: {patients: 160, views: 20, seed: 23, trachea_mm: 16, scope_mm: 3.4}
  - folder: data/aeropath_cluttered
    simulate:
      {patients: 190, views: 20, seed: 22, trachea_mm: 16, scope_mm: 3.4, clutter: true,
       folds: 0.15, anatomy: data/aeropath_1.nii.gz}
  - folder: data/aeropath
    simulate:
      {patients: 150, views: 20, seed: 27, trachea_mm: 16, scope_mm: 3.4,
       anatomy: data/aeropath_1.nii.gz}
  - folder: data/narrow
    simulate: {patients: 80, views: 20, seed: 24, trachea_mm: 13, scope_mm: 3, clutter: true}
  - folder: data/wide
    simulate: {patients: 80, views: 20, seed: 25, trachea_mm: 26, clutter: true, folds: 0.85}

validation:
  - folder: data/validation
    simulate:
      {patients: 16, scopes: 4, views: 6, seed: 31, trachea_mm: 16, scope_mm: 3.4, size: 256}
  - folder: data/validation_cluttered
    simulate:
      {patients: 16, scopes: 3, views: 6, seed: 32, trachea_mm: 16, scope_mm: 3.4, size: 256,
       clutter: true, folds: 0.15}

schedule:
  steps: 16000
  batch_size: 256
  learning_rate: 2.5e-3
  backbone_rate: 0.015
  precision: auto
  checkpoint_every: 4000

loss: {metric: 1.2, shape: 1.5, open_lumen: 6, invariance: 0.8}

seed: 1

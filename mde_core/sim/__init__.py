"""The simulator: labelled bronchoscope views of CT, mesh and procedural airways."""

# C3VD's colonoscope, for its frames as they are published. An equidistant fit to the
# omnidirectional calibration of Bobrow et al., Medical Image Analysis 2023.
image_width: 1350
image_height: 1080
camera_name: c3vd
camera_matrix:
  rows: 3
  cols: 3
  data: [768.055, 0.0, 678.545, 0.0, 768.055, 542.976, 0.0, 0.0, 1.0]
distortion_model: equidistant
distortion_coefficients:
  rows: 1
  cols: 4
  data: [-0.190432, -0.004027, 0.027228, -0.006282]
rectification_matrix:
  rows: 3
  cols: 3
  data: [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]
projection_matrix:
  rows: 3
  cols: 4
  data: [768.055, 0.0, 678.545, 0.0, 0.0, 768.055, 542.976, 0.0, 0.0, 0.0, 1.0, 0.0]

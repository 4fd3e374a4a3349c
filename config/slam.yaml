# For RGB-D SLAM on rect/image, rect/depth and rect/camera_info: params_file:=slam.yaml
/**:
  ros__parameters:
    # Most SLAM systems take 0, not NaN, for "no depth".
    invalid_as_zero: true
    rect_max_side: 640

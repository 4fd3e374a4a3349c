# The node's defaults. Copy this file and pass it as params_file:=. See docs/node.md.
/**:
  ros__parameters:
    model: ""
    backend: auto
    camera_file: ""
    fov_deg: 0.0
    crop: auto
    mask_file: ""
    screening: true
    screening_threshold: 0.5
    check_calibration: true
    image_transport: auto
    ct: ""
    scale_source: model
    steady: true
    scale_factor: 1.0
    pose_frame: ""
    world_frame: ""
    hand_eye: ""
    video_delay_ms: 0.0
    autostart: true
    frame_id: ""
    invalid_as_zero: false
    points_max_side: 512
    rect_max_side: 512
    preview_max_side: 512

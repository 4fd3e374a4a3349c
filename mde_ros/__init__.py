"""The ROS 2 side of mde_ros: messages in, `mde_core`, messages out."""

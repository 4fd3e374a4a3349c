"""ROS messages as plain fields, with no ROS."""

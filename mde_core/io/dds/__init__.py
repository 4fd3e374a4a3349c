"""Fast DDS settings and leftovers, which decide who can see the video. It needs no ROS."""

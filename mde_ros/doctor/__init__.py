"""Adds ROS 2 and DDS to `mde doctor`. It must import with nothing but Python itself."""

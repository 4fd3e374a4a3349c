"""What is made from a DepthFrame, as arrays: the cloud, the rectified set and pictures."""

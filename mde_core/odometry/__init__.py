"""Visual odometry on the model's depth, and metric scale from the camera's known motion."""

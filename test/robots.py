"""A robot's tree of frames for tests, whose true pose is known at any time."""

import bags
import numpy as np
from scipy.spatial.transform import Rotation

from mde_core.geometry.pose import StampedPose


def rigid(position, turn):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), position
    return matrix


# Each link moves and turns at a constant rate, so interpolation is exact.
STATIC = {
    ("/room", "/base"): rigid((1, 2, 0.5), (0.3, -1, 2)),
    ("wrist", "tip"): rigid((0, 0.01, 0.3), (1, 0, 0.4)),
}
MOVING = {  # The period in milliseconds, and the transform at a time.
    ("base", "arm"): (10, lambda t: rigid((0.01 * t, 0.1, 0), (0, 0, 0.2 * t))),
    ("arm", "wrist"): (70, lambda t: rigid((0, 0.2, 0.02 * t), (0.1 * t, 0.1 * t, 0))),
    ("room", "patient"): (200, lambda t: rigid((1, 2 + 0.001 * t, 1), (0, 0.01 * t, 0))),
}


def tip_in_patient(seconds):
    base, tip = STATIC.values()
    arm, wrist, patient = (at(seconds) for _, at in MOVING.values())
    return np.linalg.inv(patient) @ base @ arm @ wrist @ tip


def link(frames, seconds, matrix):
    pose = StampedPose.from_matrix(seconds, matrix, frames[0])
    return StampedPose(seconds, pose.position, pose.quaternion, *frames)


def static_links():
    return [link(frames, 0, matrix) for frames, matrix in STATIC.items()]


def moving_links(seconds):
    """All that the robot sends in its first seconds, in order."""
    return [
        link(frames, ms / 1000, at(ms / 1000))
        for ms in range(0, round(seconds * 1000) + 1, 10)
        for frames, (period, at) in MOVING.items()
        if ms % period == 0
    ]


def pose_message(kind, pose, start=bags.START):
    """One of the four types that hold a pose, as rosbags has it. `start` is added to the stamp."""
    make, header = bags.make, bags.header(start + round(pose.seconds * 1e9), pose.parent_frame)
    turn = make("geometry_msgs/Quaternion", *pose.quaternion)
    place = make("geometry_msgs/Pose", make("geometry_msgs/Point", *pose.position), turn)
    unsure = make("geometry_msgs/PoseWithCovariance", place, np.zeros(36))
    rest = make("geometry_msgs/Twist", *[make("geometry_msgs/Vector3", 0.0, 0.0, 0.0)] * 2)
    twist = make("geometry_msgs/TwistWithCovariance", rest, np.zeros(36))
    step = make("geometry_msgs/Transform", make("geometry_msgs/Vector3", *pose.position), turn)
    name, *values = {
        "PoseStamped": ("geometry_msgs", place),
        "PoseWithCovarianceStamped": ("geometry_msgs", unsure),
        "Odometry": ("nav_msgs", pose.child_frame, unsure, twist),
        "TransformStamped": ("geometry_msgs", pose.child_frame, step),
    }[kind]
    return make(f"{name}/{kind}", header, *values)


def tf_message(*poses, start=bags.START):
    links = [pose_message("TransformStamped", pose, start) for pose in poses]
    return bags.make("tf2_msgs/TFMessage", links)


def serialised(message):
    return bytes(bags.STORE.serialize_cdr(message, message.__msgtype__))

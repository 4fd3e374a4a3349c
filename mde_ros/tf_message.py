"""The messages on /tf, sent and received as bytes by the code that reads and writes bags."""

from importlib.util import find_spec
from typing import Any

from mde_core.geometry.pose import StampedPose
from mde_core.io.messages import fields
from mde_core.io.messages.poses import decode_pose

NO_TF = "/tf needs tf2_msgs, which ROS 2 has and the ros extra does not"


def decode_transforms(data: bytes) -> list[StampedPose]:
    # Its library takes a tenth of a second to import.
    from mde_core.io.bag import cdr

    return [decode_pose(each) for each in cdr.deserialise(data, fields.TF_MESSAGE).transforms]


def encode_transform(transform: StampedPose, header: fields.Header) -> bytes:
    from mde_core.io.bag import cdr

    return bytes(cdr.serialise(fields.tf_message(transform, header).values, fields.TF_MESSAGE))


def tf_message_type() -> Any:
    """Return the class TFMessage, or None where it is not installed."""
    if not find_spec("tf2_msgs"):
        return None
    from tf2_msgs.msg import TFMessage

    return TFMessage

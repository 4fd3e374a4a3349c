"""tf2_msgs/TFMessage as bytes, so that /tf also works on the ROS wheels, which lack tf2_msgs.

A topic of serialised messages needs only its type's name and hash from the type support. Where
tf2_msgs is missing, those two are put into a copy of another unbounded type's support.
"""

import ctypes
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_char_p, c_void_p, py_object
from functools import cache
from importlib.util import find_spec
from typing import Any

from nav_msgs.msg import Path

from mde_core.geometry.pose import StampedPose
from mde_core.io.messages import fields
from mde_core.io.messages.poses import decode_pose

FAST_DDS = b"rosidl_typesupport_fastrtps_c"
CONVERTERS = ("_CREATE_ROS_MESSAGE", "_CONVERT_FROM_PY", "_CONVERT_TO_PY", "_DESTROY_ROS_MESSAGE")
_Lookup = CFUNCTYPE(c_void_p, c_void_p, c_char_p)
_Getter = CFUNCTYPE(c_void_p, c_void_p)


class _TypeSupport(ctypes.Structure):
    """Jazzy's rosidl_message_type_support_t. The `ros` extra pins that release."""

    _fields_ = (
        ("identifier", c_char_p),
        ("data", c_void_p),
        ("lookup", _Lookup),
        ("type_hash", _Getter),
        ("description", c_void_p),
        ("sources", c_void_p),
    )


class _Callbacks(ctypes.Structure):
    """Jazzy's message_type_support_callbacks_t, which Fast DDS takes the type's name from."""

    _fields_ = (("namespace", c_char_p), ("name", c_char_p), ("functions", c_void_p * 5))


def decode_transforms(data: bytes) -> list[StampedPose]:
    # Its library takes a tenth of a second to import.
    from mde_core.io.bag import cdr

    return [decode_pose(each) for each in cdr.deserialise(data, fields.TF_MESSAGE).transforms]


def encode_transform(transform: StampedPose, header: fields.Header) -> bytes:
    from mde_core.io.bag import cdr

    return bytes(cdr.serialise(fields.tf_message(transform, header).values, fields.TF_MESSAGE))


@cache
def tf_message_type() -> Any:
    """Return a class for publishers of bytes, and for subscriptions with `raw=True`."""
    from mde_core.io.bag import cdr

    if find_spec("tf2_msgs"):
        from tf2_msgs.msg import TFMessage

        return TFMessage
    return _renamed(Path, fields.TF_MESSAGE, cdr.type_hash(fields.TF_MESSAGE))


def _renamed(donor: Any, type_name: str, digest: bytes) -> Any:
    open_capsule = PYFUNCTYPE(c_void_p, py_object, c_char_p)
    make_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)
    type(donor).__import_type_support__()
    address = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(donor._TYPE_SUPPORT, None)
    original = _TypeSupport.from_address(address)
    fast_dds = _copy(_TypeSupport, original.lookup(address, FAST_DDS))
    callbacks = _copy(_Callbacks, fast_dds.data)
    namespace, name = type_name.replace("/", "::").rsplit("::", 1)
    callbacks.namespace, callbacks.name = namespace.encode(), name.encode()
    type_hash = ctypes.create_string_buffer(b"\1" + digest)  # The first byte is its version.
    fast_dds.data = ctypes.addressof(callbacks)
    fast_dds.type_hash = _Getter(lambda _: ctypes.addressof(type_hash))

    def lookup(_: int, identifier: bytes) -> Any:
        is_ours = identifier == FAST_DDS
        return ctypes.addressof(fast_dds) if is_ours else original.lookup(address, identifier)

    support = _copy(_TypeSupport, address)
    support.lookup, support.type_hash = _Lookup(lookup), fast_dds.type_hash
    capsule = make_capsule(("PyCapsule_New", ctypes.pythonapi))
    kept = {
        "_TYPE_SUPPORT": capsule(ctypes.addressof(support), None, None),
        "_structures": (support, fast_dds, callbacks),  # C holds only their addresses.
        # rclpy wants these to be there, but never uses them for bytes.
        **dict.fromkeys(CONVERTERS, NotImplemented),
    }
    return type("Metaclass", (type,), kept)(name, (), {})


def _copy(kind: Any, address: int) -> Any:
    return kind.from_buffer_copy(kind.from_address(address))

"""A tf2_msgs for the ROS wheels, which lack it, so that /tf can be tested over real DDS.

A topic of serialised messages needs only its type's name and hash from the type support. Those two
are put into a copy of another unbounded type's support.
"""

import ctypes
import sys
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_char_p, c_void_p, py_object
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec

from nav_msgs.msg import Path
from rosbags.typesys import Stores, get_typestore

from mde_core.io.messages.fields import TF_MESSAGE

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


def provide(monkeypatch):
    """Makes `tf2_msgs.msg` importable where ROS has none."""
    if not find_spec("tf2_msgs"):
        for name in ("tf2_msgs", "tf2_msgs.msg"):
            monkeypatch.setitem(sys.modules, name, module_from_spec(ModuleSpec(name, None)))
        sys.modules["tf2_msgs.msg"].TFMessage = _renamed(Path, TF_MESSAGE)


@cache
def _renamed(donor, type_name):
    rihs01 = get_typestore(Stores.ROS2_JAZZY).hash_rihs01(type_name)
    digest = bytes.fromhex(rihs01.removeprefix("RIHS01_"))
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

    def lookup(_, identifier):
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


def _copy(kind, address):
    return kind.from_buffer_copy(kind.from_address(address))

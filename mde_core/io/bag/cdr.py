"""Messages to and from their bytes, through rosbags."""

from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from mde_core.utils.errors import InputError

# The types that are used here are the same in every release of ROS 2.
_STORE = get_typestore(Stores.ROS2_HUMBLE)


def deserialise(data: bytes | memoryview, type_name: str) -> Any:
    """Return the message, whose arrays share the memory of `data`."""
    try:
        return _STORE.deserialize_cdr(memoryview(data), type_name)
    except (SerdeError, AssertionError, IndexError) as error:
        raise InputError(f"not a whole {type_name}") from error


def serialise(fields: dict[str, Any], type_name: str) -> memoryview:
    return _STORE.serialize_cdr(_message(fields, type_name), type_name)


def definition(type_name: str) -> str:
    return _STORE.generate_msgdef(type_name, ros_version=2)[0]


def _message(fields: dict[str, Any], type_name: str) -> Any:
    layout = _STORE.fielddefs[type_name][1]
    return _STORE.types[type_name](**{name: _value(fields[name], *kind) for name, kind in layout})


def _value(value: Any, node: Nodetype, detail: Any) -> Any:
    if node == Nodetype.BASE:
        return value
    if node == Nodetype.NAME:
        return _message(value, detail)
    (inner_node, inner), _ = detail
    if inner_node == Nodetype.BASE:
        return np.asarray(value, inner[0])
    return [_message(each, inner) for each in value]

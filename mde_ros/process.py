"""Sets a process up for large, private images on ROS 2, and stops it cleanly on a signal."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import get_rmw_implementation_identifier

from mde_core.io.dds import localhost, segments
from mde_core.io.dds.descriptors import exposed_sockets
from mde_core.utils.errors import InputError, MdeError
from mde_core.utils.memory import reuse_freed_memory
from mde_core.utils.program import stop_event
from mde_core.utils.share import DDS_PROFILE, DDS_PROFILE_VARIABLES


def find_ros() -> None:
    """The PyPI wheels have no setup script to say where ROS is."""
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)


def prepare_process() -> None:
    """Call this before `rclpy.init`."""
    find_ros()
    if localhost.needs_confining() and _uses_fast_dds():
        localhost.confine()
    elif os.environ.keys().isdisjoint(DDS_PROFILE_VARIABLES):
        os.environ.update(dict.fromkeys(DDS_PROFILE_VARIABLES, str(DDS_PROFILE)))
    reuse_freed_memory()


@contextmanager
def ros_process(stop: threading.Event | None = None) -> Iterator[threading.Event]:
    """Yields an event that a stop signal sets. ROS stays up until the block ends."""
    stop = stop or stop_event()
    prepare_process()
    segments.remove_dead_segments()
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS could not start: {' '.join(str(error).split())}") from error
    try:
        yield stop
    finally:
        rclpy.try_shutdown()


@contextmanager
def executor_for(node: Node) -> Iterator[SingleThreadedExecutor]:
    """An executor that spins `node`, which is destroyed when the block ends."""
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    try:
        _keep_private(node)
        yield executor
    finally:
        executor.shutdown()
        node.destroy_node()


def _keep_private(node: Node) -> None:
    """The first node opens the process's sockets and segments, and no frame has been sent yet."""
    segments.guard_own_segments()
    if not (exposed := exposed_sockets()):
        return
    if _uses_fast_dds() and localhost.is_confined():
        # Fast DDS goes on with its defaults when it cannot use a profile.
        raise MdeError(
            f"it must stay on this machine, but Fast DDS listens on {exposed[0]}; "
            "correct or remove your own Fast DDS profile"
        )
    if localhost.asks_for_localhost():
        cause = ", ".join(localhost.remote_peer_variables()) or get_rmw_implementation_identifier()
        node.get_logger().warning(f"with {cause}, other machines may reach it on {exposed[0]}")


def _uses_fast_dds() -> bool:
    return localhost.is_fast_dds(get_rmw_implementation_identifier())

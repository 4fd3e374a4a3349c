"""Sets a process up for large images on ROS 2, and stops it cleanly on a signal."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from mde_core.memory import reuse_freed_memory
from mde_core.share import DDS_PROFILE, DDS_PROFILE_VARIABLES
from mde_ros.signals import stop_event


def prepare_process() -> None:
    """Call this before `rclpy.init`."""
    # The PyPI wheels have no setup script to set this.
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
    if os.environ.keys().isdisjoint(DDS_PROFILE_VARIABLES):
        os.environ.update(dict.fromkeys(DDS_PROFILE_VARIABLES, str(DDS_PROFILE)))
    reuse_freed_memory()


@contextmanager
def ros_process(stop: threading.Event | None = None) -> Iterator[threading.Event]:
    """Yields an event that SIGINT and SIGTERM set. ROS stays up until the block ends."""
    stop = stop or stop_event()
    prepare_process()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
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
        yield executor
    finally:
        executor.shutdown()
        node.destroy_node()

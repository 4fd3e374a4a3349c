"""Sets a process up for large images on ROS 2, and stops it cleanly on a signal."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from mde_core.memory import reuse_freed_memory
from mde_ros.signals import stop_event


def config_file(name: str) -> Path:
    """A file of `config/`, in a checkout or in a pip or colcon install."""
    package = Path(__file__).resolve().parent
    folders = [package.parent / "config", *(up / "share/mde_ros/config" for up in package.parents)]
    return next((folder for folder in folders if (folder / name).is_file()), folders[0]) / name


def prepare_process() -> None:
    """Call this before `rclpy.init`."""
    # The PyPI wheels have no setup script to set this.
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
    if not {"FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"} & set(os.environ):
        profile = str(config_file("fastdds_large_frames.xml"))
        # Fast DDS 3 renamed the variable.
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = profile
        os.environ["FASTDDS_DEFAULT_PROFILES_FILE"] = profile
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

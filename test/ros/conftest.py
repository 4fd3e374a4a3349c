import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import rclpy
import tf2_stand_in
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from ros_rig import Rig

from mde_ros.node import DepthNode
from mde_ros.process import prepare_process


@pytest.fixture(scope="session")
def _ros():
    prepare_process()
    rclpy.init(args=[])
    yield
    rclpy.shutdown()


@pytest.fixture
def executor(_ros):
    executor = SingleThreadedExecutor()
    yield executor
    nodes = executor.get_nodes()
    executor.shutdown()
    for node in nodes:
        node.destroy_node()


@pytest.fixture
def _tf2_msgs(monkeypatch):
    tf2_stand_in.provide(monkeypatch)


@pytest.fixture
def rig(executor):
    return Rig(f"/test_{uuid.uuid4().hex}", executor)


@pytest.fixture
def start_node(rig, executor):
    def start(remap=None, **parameters):
        node = DepthNode(
            rig.get_namespace(),
            parameter_overrides=[
                Parameter(name, value=value) for name, value in parameters.items()
            ],
            cli_args=["--ros-args", "-r", remap] if remap else None,
        )
        executor.add_node(node)
        node.autostart()
        return node

    return start


@pytest.fixture
def spawn(rig):
    """Starts a module as a process of its own, in the rig's namespace."""
    processes = []

    def start(module, *words, ros_args=()):
        namespace = ["--ros-args", "-r", f"__ns:={rig.get_namespace()}", *ros_args]
        command = [sys.executable, "-m", module, *map(str, words), *namespace]
        processes.append(
            subprocess.Popen(
                command, stderr=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]
            )
        )
        return processes[-1]

    yield start
    for process in processes:
        process.terminate()
        process.communicate()

"""The node with TensorRT, on the fake GPU."""

import threading

import numpy as np
import pytest
from ros_rig import RGB, values_of

from mde_core import FieldOfView, MdeError
from mde_ros.messages import depth_pixels
from mde_ros.node import DepthNode
from mde_ros.trial import Listener

pytestmark = pytest.mark.slow


def test_diagnostics_go_on_while_an_engine_builds(fake_gpu, rig, executor, start_node, estimator):
    fake_gpu.build_in(seconds=4)
    executor.add_node(listener := Listener(rig.get_namespace()))
    start_node(fov_deg=110)
    active = lambda: [m for m in rig.heard["diagnostics"] if "backend" in values_of(m)]  # noqa: E731
    values = values_of(rig.until(active)[0])
    assert (values["backend"], values["precision"]) == ("tensorrt", "fp16")
    steps = {values_of(message).get("progress", "") for message in rig.heard["diagnostics"]}
    assert sum("timing tactics" in step for step in steps) >= 2
    rig.until(lambda: listener.last_configuring > 0)  # The demo goes on waiting.
    rig.listen("depth")
    rig.start_camera()
    (depth,) = rig.stream_until("depth")
    expected = estimator(RGB, FieldOfView(110)).depth
    np.testing.assert_allclose(depth_pixels(depth), expected, rtol=5e-3)


def test_a_wrong_engine_stops_the_node(fake_gpu, start_node):
    fake_gpu.distort = lambda depth: 2 * depth
    with pytest.raises(MdeError, match="could not start: the engine is off"):
        start_node()


def test_a_signal_ends_a_build(fake_gpu, rig, executor):
    fake_gpu.build_in(seconds=600)
    node = DepthNode(rig.get_namespace(), stop := threading.Event())
    executor.add_node(node)
    threading.Timer(2, stop.set).start()
    node.autostart()
    assert "stopped" in rig.diagnosis("could not configure").status[0].message

import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from factories import bordered_frame

from mde_core import DepthEstimator, FieldOfView, MdeError
from mde_core.model.card import CARD_KEY, FORMAT_VERSION
from mde_core.runtime.model_files import BUNDLED_MODEL, read_card
from mde_core.runtime.openvino_backend import compiled

WEIGHTS = BUNDLED_MODEL.with_suffix(".safetensors")

PREDICT_UNDER_WATCH = """
import sys
events = []
watched = ("socket.connect", "socket.getaddrinfo", "urllib.Request", "os.fork")
sys.addaudithook(lambda event, _: events.append(event) if event in watched else None)
from mde_core.cli.main import main
assert main(["predict", sys.argv[1], "--out", sys.argv[2]]) == 0
heavy = {"torch", "onnx", "cuda", "rclpy", "scipy", "mde_core.train", "mde_ros"}
print(events, sorted(heavy & set(sys.modules)))
"""


def test_prediction_needs_no_torch_no_ros_and_no_network(sequence_folder, tmp_path):
    # CI=true alone would silence OpenVINO's telemetry.
    environment = {k: v for k, v in os.environ.items() if k != "CI" and "TELEMETRY" not in k}
    command = [sys.executable, "-c", PREDICT_UNDER_WATCH, sequence_folder, tmp_path]
    output = subprocess.check_output(command, env=environment | {"HOME": str(tmp_path)}, text=True)
    assert output.splitlines()[-1] == "[] []"


def test_the_bundled_files_hold_the_same_model(estimator):
    reference = DepthEstimator.load(backend="torch")
    assert reference.card == estimator.card
    assert "simulation only" in estimator.card.describe()
    frame = bordered_frame("circle")[0], FieldOfView(120)
    np.testing.assert_allclose(estimator(*frame).depth, reference(*frame).depth, rtol=1e-4)


@pytest.mark.parametrize("whole", [BUNDLED_MODEL, WEIGHTS])
def test_a_cut_file_is_refused(tmp_path, whole):
    (tmp_path / whole.name).write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    with pytest.raises(MdeError, match="cut short"):
        DepthEstimator.load(tmp_path / whole.name)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda card: "", "no model card"),
        (
            lambda card: card.replace(f'"format_version":{FORMAT_VERSION}', '"format_version":99'),
            "upgrade",
        ),
        (lambda card: card.replace("metres", "millimetres"), "broken model card"),
        (lambda card: card.replace('"input_size":128', '"input_size":256'), "does not match"),
    ],
)
def test_a_model_is_not_run_on_guesses(unet_onnx, tmp_path, edit, cause):
    model = onnx.load(unet_onnx)
    onnx.helper.set_model_props(model, {CARD_KEY: edit(read_card(unet_onnx).to_json())})
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(MdeError, match=cause):
        DepthEstimator.load(tmp_path / "model.onnx")


@pytest.mark.parametrize("backend", ["torch", "tensorrt"])
def test_a_backend_that_cannot_run_the_file_is_an_error(backend):
    with pytest.raises(MdeError, match=backend):
        DepthEstimator.load(BUNDLED_MODEL, backend)


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_a_slow_network(request):
    # Many products of large matrices: about a minute's work on one core.
    steps = [f"m{n + 1} = MatMul(m{n}, m0)" for n in range(300)]
    graph = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> slow (float[1, 2000, 2000] m0) => '
        f"(float[1, 2000, 2000] m300) {{ {' '.join(steps)} }}"
    )
    run, matrix = compiled(graph.SerializeToString()), np.eye(2000, dtype=np.float32)
    # A real SIGINT would also shut down the ROS context that other tests in this process share.
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGALRM, before))
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    started = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        run(matrix, matrix)
    assert time.process_time() - started < 10


DROP_MODELS_AND_SIGNAL = """
import gc, signal
from mde_core import DepthEstimator
first, second = (DepthEstimator.load(backend="openvino") for _ in range(2))
del first
gc.collect()
del second
gc.collect()
signal.signal(signal.SIGTERM, lambda *_: print("heard"))
signal.raise_signal(signal.SIGTERM)
"""


@pytest.mark.slow
def test_signals_still_arrive_after_models_are_dropped():
    done = subprocess.run([sys.executable, "-c", DROP_MODELS_AND_SIGNAL], capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"heard\n")


def test_the_bundled_graph_alone_names_the_file_that_it_needs(tmp_path):
    shutil.copy(BUNDLED_MODEL, tmp_path)
    with pytest.raises(MdeError, match=r"airway\.safetensors"):
        DepthEstimator.load(tmp_path / BUNDLED_MODEL.name)


def test_the_weights_are_stored_once_and_fit_their_limit():
    assert BUNDLED_MODEL.stat().st_size < 1e6
    assert sum(each.stat().st_size for each in BUNDLED_MODEL.parent.iterdir()) < 32e6

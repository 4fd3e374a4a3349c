import functools
import gc
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from mde_core import DepthEstimator
from mde_ros.__main__ import main

# For the helpers beside this file. Humble's pytest has no setting for it.
sys.path.insert(0, str(Path(__file__).parent))
HAS_DEV = all(map(find_spec, ("torch", "transformers", "embreex", "cuda")))
collect_ignore_glob = [] if HAS_DEV else ["core/*"]
if not all(map(find_spec, ("torch", "cuda"))):
    collect_ignore_glob.append("gpu/*")

# Before any test starts ROS: no packet leaves the machine, and no other run of tests is heard.
os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # As Humble always does.
os.environ["HF_HUB_OFFLINE"] = "1"


def pytest_report_header():
    return None if HAS_DEV else "without the dev extra, the tests of core are left out"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def fake_gpu(monkeypatch):
    for module in ("cuda.bindings", "openvino", "tensorrt_rtx"):
        pytest.importorskip(module)
    from fake_gpu import FakeGpu

    yield FakeGpu(monkeypatch)
    gc.collect()  # What it leaves behind must be released while the fake driver is still there.


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def _bundled():
    return DepthEstimator.load()


@pytest.fixture
def estimator(_bundled):
    _bundled.reset()
    return _bundled


@pytest.fixture(scope="session")
def _renderer():
    pytest.importorskip("embreex")


@pytest.fixture(scope="session")
def sequence_folder(tmp_path_factory, _renderer):
    folder = tmp_path_factory.mktemp("sequence")
    assert (
        main(["render", "--out", str(folder), "--frames", "6", "--size", "192", "--seed", "5"]) == 0
    )
    return folder


@pytest.fixture(scope="session")
def flight_folder(tmp_path_factory, _renderer):
    """Long enough for scale from motion."""
    folder = tmp_path_factory.mktemp("flight")
    assert (
        main(["render", "--out", str(folder), "--frames", "45", "--size", "192", "--seed", "6"])
        == 0
    )
    return folder


@pytest.fixture(scope="session")
def _examination(tmp_path_factory, _renderer):
    from examinations import write_examination

    return write_examination(tmp_path_factory.mktemp("patient") / "examination")


@pytest.fixture
def examination(_examination, _own_cache, monkeypatch):
    """A short examination's folder. The tests that use it share the prepared CT."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(_examination.parent / "cache"))
    return _examination


@pytest.fixture(scope="session")
def vit_file(tmp_path_factory):
    """Makes a ViT-S with random weights, at 56 px. Keywords are fields of its card."""
    torch = pytest.importorskip("torch")
    from mde_core.model.card import ModelCard, Provenance
    from mde_core.model.dpt import VitDpt
    from mde_core.model.weights import save_network

    @functools.cache
    def make(max_depth=0.1, scope=None):
        torch.manual_seed(0)
        path = tmp_path_factory.mktemp("vit") / "vit.safetensors"
        network = VitDpt("vits", 56, max_depth)
        network.head.conv3.weight.data *= 30  # So that depth varies with the picture.
        card = ModelCard(
            name="vit",
            architecture="vits",
            input_size=56,
            view="square_crop",
            max_depth=max_depth,
            scope=scope,
            provenance=Provenance("nothing", True, 0),
        )
        save_network(path, network, card)
        return path

    return make


@pytest.fixture(scope="session")
def unet_file(tmp_path_factory):
    """The bundled model with no backbone and no recognition head, as 0.5.0's models are."""
    pytest.importorskip("torch")
    from msgspec.structs import replace

    from mde_core.model.card import BUNDLED
    from mde_core.model.weights import build_network, read_model, save_network

    tensors, card = read_model(BUNDLED / "airway.safetensors")
    network = build_network(card := replace(card, name="unet", vit_blocks=0, recognition=False))
    name, inputs = "summarise.0.weight", network.summarise[0].in_features
    tensors[name] = tensors[name][:, :inputs]
    network.load_state_dict({name: tensors[name] for name in network.state_dict()})
    save_network(path := tmp_path_factory.mktemp("unet") / "unet.safetensors", network, card)
    return path


@pytest.fixture(scope="session")
def unet_onnx(unet_file):
    assert main(["export", str(unet_file), "--out", str(unet_file.with_suffix(".onnx"))]) == 0
    return unet_file.with_suffix(".onnx")


@pytest.fixture
def mde(capsys):
    """Runs `mde`, and returns its error line, or None if it succeeded."""

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return capsys.readouterr().err.splitlines()[-1] if status else None

    return run

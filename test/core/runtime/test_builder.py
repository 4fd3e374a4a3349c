"""The real builder of TensorRT for RTX, which needs no GPU."""

import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from msgspec import structs

from mde_core import MdeError
from mde_core.model.card import TranslatorCard
from mde_core.model.generator import Generator, Translated
from mde_core.model.weights import load_network, save_network
from mde_core.runtime.engine_file import Engine
from mde_core.runtime.gpu import builder
from mde_core.runtime.gpu.engine_cache import cache_folder
from mde_core.runtime.model_files import BUNDLED_MODEL

pytest.importorskip("tensorrt_rtx")

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = sys.modules["onnxruntime"] = None
from mde_core.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.slow
def test_the_bundled_model_builds_without_torch(tmp_path):
    command = [sys.executable, "-c", WITHOUT_TORCH, "build-engine", "--out", tmp_path / "a.engine"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "unchecked" in result.stdout
    assert "building a TensorRT engine" in result.stderr
    engine = Engine.read(tmp_path / "a.engine")
    assert (engine.card.precision, engine.build.gpu) == ("fp16", None)
    assert len(engine.plan) > BUNDLED_MODEL.with_suffix(".safetensors").stat().st_size / 2
    assert list(cache_folder().glob("*.timings"))


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_vit_builds_in_every_precision(mde, vit_file, sequence_folder, tmp_path, precision):
    frames = ["--calibration", sequence_folder] * (precision == "int8")
    out = tmp_path / "vit.engine"
    assert mde("build-engine", vit_file(), "--out", out, "--precision", precision, *frames) is None
    engine = Engine.read(out)
    assert (engine.card.architecture, engine.card.precision) == ("vits", precision)
    assert (len(engine.plan) > vit_file().stat().st_size) == (precision == "fp32")


@pytest.mark.slow
def test_a_model_with_a_translator_builds(mde, vit_file, tmp_path):
    (network, card), shape = load_network(vit_file()), TranslatorCard(32, 4, 2)
    whole, path = Translated(Generator(shape), network), tmp_path / "rg.safetensors"
    save_network(path, whole, structs.replace(card, translator=shape))
    assert mde("build-engine", path, "--out", tmp_path / "rg.engine") is None


def test_a_parser_error_names_the_node(unet_onnx, tmp_path):
    model = onnx.load(unet_onnx)
    node = next(node for node in model.graph.node if node.op_type == "Exp")
    node.op_type = "Unheard"
    with pytest.raises(MdeError, match=f"parser refused Unheard {node.name}"):
        builder.build_plan(model.SerializeToString(), tmp_path / "timings", print)


def test_a_failed_build_gives_the_reason_that_tensorrt_logged(unet_onnx, tmp_path):
    model = onnx.load(unet_onnx)
    del model.graph.output[:]
    with pytest.raises(MdeError, match="must have at least one output"):
        builder.build_plan(model.SerializeToString(), tmp_path / "timings", print)


@pytest.mark.parametrize(
    ("source", "cause"),
    [("raise ImportError('no libnvinfer')", "no libnvinfer"), ("__version__ = '8.6.2'", "too old")],
)
def test_a_tensorrt_that_cannot_serve_is_named(mde, tmp_path, monkeypatch, source, cause):
    (tmp_path / "tensorrt.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert cause in mde("build-engine", "--out", tmp_path / "a.engine")
    finally:
        sys.modules.pop("tensorrt", None)


def test_a_cache_that_cannot_be_written_is_named(mde, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(BUNDLED_MODEL))
    assert "XDG_CACHE_HOME" in mde("build-engine", "--out", tmp_path / "a.engine")


@pytest.mark.slow
def test_a_damaged_timing_cache_is_replaced(unet_onnx, tmp_path):
    (tmp_path / "timings").write_bytes(b"cut")
    said = []
    assert builder.build_plan(unet_onnx.read_bytes(), tmp_path / "timings", said.append)
    assert (tmp_path / "timings").read_bytes() != b"cut"
    assert len(set(said)) > 3


@pytest.mark.parametrize(("number", "cause"), [(11, r"crashed \(Segmentation"), (9, "memory")])
def test_a_native_crash_is_a_message(tmp_path, monkeypatch, number, cause):
    script = f"import os; os.kill(os.getpid(), {number})"
    monkeypatch.setattr(builder, "COMMAND", (sys.executable, "-c", script))
    with pytest.raises(MdeError, match=cause):
        builder.build_plan(b"", tmp_path / "timings", print)


def test_a_silent_build_can_be_stopped(tmp_path, monkeypatch):
    script = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    monkeypatch.setattr(builder, "COMMAND", (sys.executable, "-c", script))
    heard = []

    def progress(text):
        heard.append(text.split()[-1])
        if heard.count(heard[-1]) == 3 and heard[-1].isdigit():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        builder.build_plan(b"", tmp_path / "timings", progress)
    assert not Path(f"/proc/{heard[-1]}").exists()


def test_what_cannot_be_built_is_named(mde, tmp_path):
    out = ("--out", tmp_path / "a.engine")
    assert "start from the .safetensors" in mde("build-engine", *out, "--precision", "int8")
    weights = BUNDLED_MODEL.with_suffix(".safetensors")
    assert "--calibration" in mde("build-engine", weights, *out, "--precision", "int8")
    assert "no such model" in mde("build-engine", tmp_path / "gone.onnx", *out)
    (tmp_path / "a.engine").write_text("mine")
    assert "exists" in mde("build-engine", *out)
    assert "an engine already" in mde("build-engine", out[1], *out, "--overwrite")

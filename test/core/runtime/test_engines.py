"""The cache, the checks and the choice of backend, on the fake GPU."""

import itertools
import os
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from factories import bordered_frame

from mde_core import DepthEstimator, FieldOfView, MdeError
from mde_core.runtime import choice, model_files
from mde_core.runtime.engine_file import Engine
from mde_core.runtime.gpu import (
    builder,
    engine_cache,
    library,
    tensorrt_backend,
    torch_cuda_backend,
)
from mde_core.runtime.gpu.engine_cache import cache_folder
from mde_core.utils.errors import ModelError

FRAME = bordered_frame("circle")[0], FieldOfView(120)


@pytest.fixture(autouse=True)
def _small_default(request, unet_onnx, monkeypatch):
    """Each engine of the bundled model takes seconds to build, so only one test builds that."""
    if "estimator" not in request.fixturenames:
        monkeypatch.setattr(model_files, "BUNDLED_MODEL", unet_onnx)


def builds(model=None):
    said = []
    DepthEstimator.load(model, progress=said.append)
    return any("building a" in text for text in said)


def cached():
    return list(cache_folder().glob("*.engine"))


@pytest.fixture
def engine(fake_gpu, mde, tmp_path):
    assert mde("build-engine", "--out", tmp_path / "model.engine") is None
    return tmp_path / "model.engine"


@pytest.mark.slow
def test_auto_takes_tensorrt_and_says_so(estimator, fake_gpu):
    fast = DepthEstimator.load()
    assert "tensorrt, in fp16 on Fake GPU" in fast.describe()
    frame = fast(*FRAME)
    fast(bordered_frame("circle", phase=2)[0], FRAME[1])
    np.testing.assert_allclose(frame.depth, estimator(*FRAME).depth, rtol=5e-3)


@pytest.mark.slow
def test_a_vit_runs_from_safetensors(fake_gpu, vit_file):
    fast, exact = (DepthEstimator.load(vit_file(), name) for name in ("tensorrt", "torch"))
    np.testing.assert_allclose(fast(FRAME[0]).depth, exact(FRAME[0]).depth, rtol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["absent", "does not support", "does not start"])
def test_auto_passes_over_what_cannot_run_and_says_that_the_gpu_is_unused(
    fake_gpu, monkeypatch, fault
):
    def fail():
        raise ModelError(fault)

    if fault == "absent":
        monkeypatch.setattr(library, "installed_name", lambda: None)
    elif fault == "does not start":
        monkeypatch.setattr(tensorrt_backend, "_runtime", fail)
    else:
        fake_gpu.capability = 6, 1
    # A CUDA build of torch, with a driver that is too old for it.
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    said = []
    described = DepthEstimator.load(progress=said.append).describe()
    assert "openvino, in fp32 on the CPU (not on the GPU" in described
    assert (fault in said[0]) == (fault != "absent")


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_a_failure_of_torch_on_the_gpu_is_no_reason_to_use_the_cpu(fake_gpu, monkeypatch, backend):
    def fail(*_):
        raise RuntimeError("out of memory")

    monkeypatch.setattr(library, "installed_name", lambda: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch_cuda_backend.HalfPrecision, "cuda", fail)
    with pytest.raises(MdeError, match=r"torch failed on Fake GPU.*out of memory"):
        DepthEstimator.load(backend=backend)


def test_a_broken_driver_is_an_error_and_a_hidden_gpu_is_not(fake_gpu, monkeypatch):
    fake_gpu.status = 803
    with pytest.raises(MdeError, match="driver does not work"):
        DepthEstimator.load()
    assert DepthEstimator.load(backend="openvino").backend.name == "openvino"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert DepthEstimator.load().backend.name == "openvino"
    with pytest.raises(MdeError, match="needs an NVIDIA GPU"):
        DepthEstimator.load(backend="tensorrt")


def test_a_failed_build_is_no_reason_to_use_the_cpu(fake_gpu, monkeypatch):
    monkeypatch.setattr(builder, "COMMAND", (sys.executable, "-c", "exit('no tactics')"))
    with pytest.raises(MdeError, match="could not build the engine: no tactics"):
        DepthEstimator.load()


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "cause"), [(1.01, "is off the fp32"), (np.nan, "not finite")])
def test_a_wrong_engine_is_not_kept(fake_gpu, mde, tmp_path, factor, cause):
    fake_gpu.distort = lambda depth: depth * np.float32(factor)
    assert cause in mde("build-engine", "--out", tmp_path / "model.engine")
    assert not [*tmp_path.iterdir(), *cached()]


@pytest.mark.slow
def test_an_engine_is_checked_on_the_users_frames_too(fake_gpu, mde, sequence_folder, tmp_path):
    runs = itertools.count()
    # Right on the first run and the four simulated frames, and wrong from then on.
    fake_gpu.distort = lambda depth: depth * np.float32(1 if next(runs) < 5 else 1.01)
    out = tmp_path / "model.engine"
    assert "not kept" in mde("build-engine", "--calibration", sequence_folder, "--out", out)
    assert not out.exists()


@pytest.mark.slow
def test_an_engine_built_with_no_gpu_is_checked_when_it_is_loaded(fake_gpu, mde, tmp_path):
    fake_gpu.status, path = 100, tmp_path / "model.engine"
    assert mde("build-engine", "--out", path) is None
    assert Engine.read(path).build.gpu is None
    fake_gpu.status = 0
    assert DepthEstimator.load(path).backend.name == "tensorrt"
    fake_gpu.distort = lambda depth: depth * np.float32(1.01)
    with pytest.raises(MdeError, match="is off the fp32"):
        DepthEstimator.load(path)


@pytest.mark.slow
def test_the_cache_tells_weights_precision_release_and_gpu_apart(
    engine, fake_gpu, mde, monkeypatch, unet_file, tmp_path
):
    assert Engine.read(engine).build.gpu
    assert not builds()
    assert builds(unet_file)
    assert mde("build-engine", "--precision", "fp32", "--out", tmp_path / "exact.engine") is None
    assert Engine.read(tmp_path / "exact.engine").card.precision == "fp32"
    fake_gpu.name = "Other GPU"
    assert builds()
    monkeypatch.setattr(library.load_tensorrt(), "__version__", "99.0")
    assert builds()
    assert len(cached()) == 5


@pytest.mark.slow
def test_new_weights_under_an_old_name_get_a_new_engine(fake_gpu, unet_file, vit_file, tmp_path):
    path = tmp_path / "model.safetensors"
    for source, name in ((unet_file, "unet"), (vit_file(), "vit")):
        path.write_bytes(source.read_bytes())
        os.utime(path, (0, 0))
        assert DepthEstimator.load(path).card.name == name


@pytest.mark.slow
def test_the_cache_keeps_the_engines_last_used(engine, fake_gpu, monkeypatch):
    monkeypatch.setattr(engine_cache, "ENGINES_KEPT", 2)
    history = []
    for fake_gpu.name in ("Second", "Fake GPU", "Third", "Fake GPU", "Second"):
        history.append(builds())
    assert history == [True, False, True, False, True]


def flipped(data):
    return data[:-9000] + bytes([data[-9000] ^ 1]) + data[-8999:]


@pytest.mark.slow
@pytest.mark.parametrize("damage", [lambda data: data[:-99], lambda data: b"", flipped])
def test_a_damaged_engine_is_rebuilt_or_refused(engine, damage):
    for path in (engine, *cached()):
        path.write_bytes(damage(path.read_bytes()))
    assert builds()
    assert not builds()
    with pytest.raises(MdeError, match="cut short or damaged"):
        DepthEstimator.load(engine)


@pytest.mark.slow
def test_a_stale_engine_is_refused_with_the_reason(engine, fake_gpu, monkeypatch):
    fake_gpu.name = "Orin"
    with pytest.raises(MdeError, match=r"built for Fake GPU.*has Orin"):
        DepthEstimator.load(engine)
    monkeypatch.setattr(library.load_tensorrt(), "__version__", "99.0")
    with pytest.raises(MdeError, match=r"built for tensorrt.*99\.0"):
        DepthEstimator.load(engine)


@pytest.mark.slow
def test_an_engine_of_another_shape_never_touches_the_buffers(engine, vit_file):
    other, _ = engine_cache.engine_for(vit_file(), None, print)
    replace(Engine.read(engine), plan=other.plan).save(engine)
    with pytest.raises(MdeError, match="does not match its card"):
        choice.load_backend(engine)


@pytest.mark.slow
def test_benchmark_is_an_acceptance_test(engine, fake_gpu, mde, capsys):
    words = ("benchmark", "--model", engine, "--no-node", "--size", 128, "--seconds", 1)
    fake_gpu.distort = lambda depth: depth * np.float32(1.003)
    assert mde(*words) is None
    report = capsys.readouterr().out
    assert all(text in report for text in ("Fake GPU", "99th"))
    mean = re.search(r"([\d.]+)% \([\d.]+ mm\) on average", report)[1]
    assert float(mean) == pytest.approx(0.3, abs=0.05)
    fake_gpu.distort = lambda depth: depth * np.float32(1.006)
    assert "is off the fp32" in mde(*words)


def test_torch_runs_uncompiled_where_it_cannot_compile(monkeypatch):
    def no_compiler(*_):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: no_compiler)
    network, said = torch.nn.Identity(), []
    assert torch_cuda_backend.compiled_if_possible(network, [torch.ones(1)], said.append) is network
    assert said == ["running the model uncompiled: Failed to find C compiler"]

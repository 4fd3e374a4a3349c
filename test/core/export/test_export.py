import shutil

import cv2
import numpy as np
import onnx
import pytest
import torch
from factories import bordered_frame

from mde_core import DepthEstimator, FieldOfView, MdeError
from mde_core.export import onnx_export as export
from mde_core.model.weights import load_network, save_network
from mde_core.runtime.agreement import Agreement
from mde_core.runtime.folding import folded
from mde_core.runtime.gpu.torch_cuda_backend import HalfPrecision
from mde_core.runtime.model_files import BUNDLED_MODEL
from mde_core.runtime.reference import Reference
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.runtime.views import sampled_views, simulated_views
from mde_core.utils.files.images import read_rgb

WEIGHTS = BUNDLED_MODEL.with_suffix(".safetensors")
LIMITS = {"fp32": 1e-4, "fp16": 0.005, "int8": 0.02}


@pytest.mark.slow
@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("model", ["compact", "vit"])
def test_an_export_gives_the_depth_of_its_weights(
    unet_file, mde, vit_file, sequence_folder, tmp_path, model, precision
):
    weights, out = unet_file if model == "compact" else vit_file(), tmp_path / "model.onnx"
    options = ("--precision", precision, "--calibration", sequence_folder)
    assert mde("export", weights, "--out", out, *options) is None
    exported, exact = DepthEstimator.load(out), DepthEstimator.load(weights)
    assert exported.card.to_json() == exact.card.at(precision).to_json()
    frame = read_rgb(sequence_folder / "images/000005.jpg"), FieldOfView(110)
    error = exported(*frame).view_depth / exact(*frame).view_depth - 1
    assert np.abs(error).mean() < LIMITS[precision]

    onnx.checker.check_model(out, full_check=True)
    graph = onnx.load(out).graph
    types = [each.type.tensor_type.elem_type for each in (graph.input[0], *graph.output)]
    assert types == [onnx.TensorProto.UINT8] + [onnx.TensorProto.FLOAT] * len(exact.card.outputs)
    assert not {"IsNaN", "BatchNormalization"} & {node.op_type for node in graph.node}
    stored = sum(len(each.raw_data) for each in graph.initializer) / weights.stat().st_size
    assert stored == pytest.approx({"fp32": 1, "fp16": 0.5, "int8": 0.3}[precision], abs=0.1)
    if precision != "fp32":
        # The user's frames stay out of the file.
        kept = exported.backend.reference.views.image
        np.testing.assert_array_equal(kept, simulated_views(exact.card).image)


def changed(source, path, change):
    network, card = load_network(source)
    with torch.no_grad():
        change(network)
    save_network(path, network, card)
    return path


@pytest.mark.slow
def test_overflow_in_half_precision_is_found_on_a_cpu(mde, vit_file, tmp_path):
    def enlarge_one_activation(network):
        """Every weight still fits in half precision, and fp32 gives the same depth."""
        head = network.head
        for layer, gain in ((head.conv1, 1e4), (head.conv2, 1e4)):
            layer.weight *= gain
        head.conv1.bias *= 1e4
        head.conv2.bias.zero_()
        head.conv3.weight /= 1e8

    path = changed(vit_file(), tmp_path / "large.safetensors", enlarge_one_activation)
    assert "not finite" in mde("export", path, "--out", tmp_path / "a.onnx", "--precision", "fp16")
    assert not list(tmp_path.glob("*.onnx"))
    assert mde("export", path, "--out", tmp_path / "a.onnx") is None


def test_a_model_that_is_not_finite_is_not_exported(unet_file, mde, tmp_path):
    path = tmp_path / "nan.safetensors"
    changed(unet_file, path, lambda network: network.scale_head.bias.fill_(torch.nan))
    assert "not finite" in mde("export", path, "--out", tmp_path / "a.onnx")


@pytest.mark.slow
@pytest.mark.parametrize("precision", LIMITS)
def test_an_export_that_is_off_is_not_kept(
    unet_file, sequence_folder, tmp_path, monkeypatch, precision
):
    def mistraced(network, card, trace=export.traced):
        network.scale_head.bias += 0.03
        return trace(network, card)

    monkeypatch.setattr(export, "traced", mistraced)
    with pytest.raises(MdeError, match="was not kept"):
        export.export_onnx(unet_file, tmp_path / "model.onnx", precision, sequence_folder, print)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("precision", "limit"), [("fp16", 0.005), ("int8", 0.02)])
@pytest.mark.parametrize(("share", "times"), [(1, 1), (0.02, 5)])
def test_the_limits_on_the_mean_and_on_the_tail(precision, limit, share, times):
    def agreement(error):
        exact = np.full(1000, 0.02)
        return Agreement.between(exact * (1 + error * (np.arange(1000) < 1000 * share)), exact, ...)

    within = agreement(0.99 * times * limit)
    within.require(precision, "it", "")
    assert within.tail_mm == pytest.approx(20 * 0.99 * times * limit)
    with pytest.raises(MdeError, match="is off"):
        agreement(-1.01 * times * limit).require(precision, "it", "")


@pytest.mark.slow
def test_an_attempt_that_fails_gives_way_to_a_more_careful_one(
    unet_file, sequence_folder, tmp_path, monkeypatch
):
    def attempts(network, *_):
        for error in (0.03, -0.02, 0.5):
            network.scale_head.bias += error
            yield "it is off"

    monkeypatch.setattr(export, "quantise", attempts)
    report, _ = export.export_onnx(unet_file, tmp_path / "a.onnx", "int8", sequence_folder, print)
    assert "by 1.00" in report


def test_one_wrong_pixel_fails_an_fp32_export():
    exact = np.full(1000, 0.02)
    with pytest.raises(MdeError, match="at worst"):
        Agreement.between(np.append(exact[1:], 0.0201), exact, ...).require("fp32", "it", "")


def test_calibration_takes_frames_as_users_have_them(estimator, sequence_folder, tmp_path):
    shutil.copytree(sequence_folder, tmp_path / "many/one")
    for folder in (sequence_folder, sequence_folder / "images", tmp_path / "many"):
        assert len(sampled_views(folder, estimator.card, 40)) == 6
    cv2.imwrite(str(tmp_path / "many/one/images/black.png"), np.zeros((192, 192, 3), np.uint8))
    assert len(sampled_views(tmp_path / "many", estimator.card, 40)) == 6


def test_int8_names_what_it_lacks(unet_file, mde, tmp_path):
    words = ("export", unet_file, "--out", tmp_path / "a.onnx", "--precision", "int8")
    assert "--calibration DIR" in mde(*words)
    assert "not a folder" in mde(*words, "--calibration", tmp_path / "video.mp4")
    cv2.imwrite(str(tmp_path / "0.png"), np.zeros((99, 99, 3), np.uint8))
    assert "blank" in mde(*words, "--calibration", tmp_path)
    cv2.imwrite(str(tmp_path / "1.png"), bordered_frame("circle")[0])
    assert "at least" in mde(*words, "--calibration", tmp_path)
    assert "starts from a .safetensors" in mde("export", BUNDLED_MODEL, *words[2:4])


@pytest.mark.slow
def test_folding_leaves_the_depth_and_the_original_alone(vit_file, tmp_path):
    def vary_the_constants(network):
        network.encoder.mean += 0.1
        for name, values in network.named_parameters():
            if ".scale" in name or name.endswith(("qkv.bias", "proj.bias", "fc2.bias")):
                values.uniform_(-1, 1)

    network, card = load_network(
        changed(vit_file(), tmp_path / "a.safetensors", vary_the_constants)
    )
    reference = Reference.of(TorchBackend(network, card))
    assert reference.compare(TorchBackend(folded(network), card)).tail < 1e-4
    assert reference.compare(TorchBackend(network, card)).tail == 0


@pytest.mark.slow
@pytest.mark.parametrize("model", ["compact", "vit"])
def test_the_half_precision_module_is_one_graph_with_the_same_depth(vit_file, model):
    network, card = load_network(WEIGHTS if model == "compact" else vit_file())
    half = torch.compile(HalfPrecision(network), fullgraph=True, dynamic=False, backend="eager")
    agreement = Reference.of(TorchBackend(network, card)).compare(TorchBackend(half, card))
    assert 1e-5 < agreement.mean < 0.005

import numpy as np
import pytest
import torch
from msgspec import structs
from torch import nn

from mde_core import DepthEstimator, MdeError
from mde_core.export.int8 import quantise
from mde_core.export.int8.fit import fit_layer, round_weights
from mde_core.export.int8.layer import WEIGHT_LEVELS
from mde_core.export.int8.statistics import InputStatistics
from mde_core.model.card import BUNDLED
from mde_core.model.dpt import VitDpt
from mde_core.model.weights import load_network
from mde_core.runtime import openvino_backend
from mde_core.runtime.folding import Attention, folded
from mde_core.runtime.gpu.builder import build_plan
from mde_core.runtime.reference import Reference
from mde_core.runtime.sparse import interleaved, pattern_for, tiled
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.runtime.tracing import traced


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("kind", ["linear", "padded", "strided"])
def test_outlying_channels_cost_the_others_no_levels(kind):
    linear = kind == "linear"
    layer = nn.Linear(32, 24) if linear else nn.Conv2d(32, 24, 3, 1 + (kind == "strided"), 1)
    spread = torch.ones(32).index_fill(0, torch.tensor([3, 7]), 100)
    layer.weight.movedim(1, -1).div_(spread)

    def inputs():
        values = (torch.randn(1, 30, 30, 32) + 1) * spread
        return values.flatten(1, 2) if linear else values.movedim(3, 1)

    seen = InputStatistics(layer)
    for _ in range(4):
        seen(layer, (inputs(),))
    fitted, estimate = fit_layer(layer, seen)
    exact = layer(unseen := inputs())
    error = (fitted(unseen) - exact).square().mean() / exact.var()
    assert error.sqrt() < 0.04
    assert 0.3 < estimate / error < 3


def test_rounding_makes_use_of_correlated_inputs():
    inputs = torch.randn(2000, 20) @ torch.randn(20, 300) + 0.1 * torch.randn(2000, 300)
    weight = torch.randn(16, 300)
    levels, steps = round_weights(weight, inputs.T @ inputs / 2000)
    assert levels.abs().max() <= WEIGHT_LEVELS
    assert torch.equal(levels, levels.round())
    ours, nearest = (
        (inputs @ (each * steps[:, None] - weight).T).std()
        for each in (levels, (weight / steps[:, None]).round())
    )
    assert ours < nearest / 2


@pytest.mark.parametrize("side", [24, 25, 26, 32, 37, 40, 74])
def test_a_pattern_serves_every_token_and_weighs_the_whole_picture(side):
    for pattern in (interleaved(side, 4), interleaved(side, 8), tiled(side, 3)):
        assert pattern.queries.flatten()[pattern.places].tolist() == list(range(1 + side**2))
        assert pattern.keys.shape[1] < 0.6 * side**2
        weights = pattern.bias.exp().sum(dim=-1)
        np.testing.assert_allclose(weights, 1 + side**2, rtol=0.03)


@pytest.mark.parametrize("block", [1, 6, 11])
def test_sparse_attention_is_near_the_whole_on_a_smooth_picture(block):
    coarse = nn.functional.interpolate(torch.randn(1, 128, 4, 4), (37, 37), mode="bicubic")
    tokens = torch.cat([torch.randn(1, 1, 128), 3 * coarse.flatten(2).transpose(1, 2)], dim=1)
    attention = Attention(nn.Linear(128, 384))
    exact = attention(tokens)
    attention.pattern = pattern_for(37, block, 12)
    assert (attention(tokens) - exact).std() < 0.12 * (exact - exact.mean(dim=1)).std()


@pytest.mark.slow
def test_sparse_attention_survives_tracing_and_tensorrt(vit_file, tmp_path):
    card = structs.replace(load_network(vit_file())[1], input_size=14 * 24)
    network = folded(VitDpt("vits", card.input_size, 0.1).eval())
    network.head.conv3.weight *= 30
    dense = Reference.of(TorchBackend(network, card))
    for cut in quantise._sparse_attention(network):
        cut(True)
    sparse, graph = Reference.of(TorchBackend(network, card)), traced(network, card)
    run = openvino_backend.compiled(graph.SerializeToString())
    assert sparse.compare(run).mean < 1e-5 < dense.compare(run).mean
    pytest.importorskip("tensorrt_rtx")
    assert build_plan(graph.SerializeToString(), tmp_path / "timings", print)


@pytest.mark.slow
def test_layers_stay_fp32_where_the_depth_needs_them(unet_file, monkeypatch):
    network, card = load_network(unet_file)
    reference, network = Reference.of(TorchBackend(network, card)), folded(network)
    monkeypatch.setattr(quantise, "FOR_LAYERS", 0.05)
    (report,) = quantise.quantise(network, card, reference.views, [reference], print)
    taken, _, eligible = report.split()[:3]
    assert 0 < int(taken) < int(eligible)
    assert 0 < reference.compare(TorchBackend(network, card)).share_of_limit("int8") <= 0.05


@pytest.mark.slow
def test_a_processor_that_gets_int8_wrong_is_found_out(
    unet_file, mde, sequence_folder, tmp_path, monkeypatch
):
    options = ("--precision", "int8", "--calibration", sequence_folder)
    assert mde("export", unet_file, "--out", tmp_path / "a.onnx", *options) is None

    def saturating(model, compiled=openvino_backend.compiled):
        run = compiled(model)
        return lambda *inputs: [0.95 * each for each in run(*inputs)]

    monkeypatch.setattr(openvino_backend, "compiled", saturating)
    with pytest.raises(MdeError, match="on this processor"):
        DepthEstimator.load(tmp_path / "a.onnx")


@pytest.mark.slow
def test_the_bundled_model_runs_with_all_its_layers_in_int8(monkeypatch):
    network, card = load_network(BUNDLED / "airway.safetensors")
    reference, network = Reference.of(TorchBackend(network, card)), folded(network)
    monkeypatch.setattr(quantise, "FOR_LAYERS", 100)
    (report,) = quantise.quantise(network, card, reference.views[:1], [reference], print)
    taken, _, eligible = report.split()[:3]
    assert taken == eligible

import argparse
import os
import re
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from oracles import backbone, oracle
from safetensors.torch import load_file, save_file
from transformers import (
    Dinov2Model,
)

from mde_core import DepthEstimator, MdeError
from mde_core.model.dpt import VitDpt
from mde_core.model.layouts import renamed
from mde_core.model.vit import IMAGENET, resized_positions
from mde_core.model.weights import load_network, read_model
from mde_core.runtime.pattern import tube_pattern


def normalised(image):
    mean, deviation = map(torch.tensor, IMAGENET)
    return ((image / 255 - mean) / deviation).permute(0, 3, 1, 2)


def authors_layout(stored):
    """The names that Depth Anything V2's own code gives to a `transformers` file's tensors."""
    rules = {
        r"backbone.embeddings.position_embeddings": "pretrained.pos_embed",
        r"backbone.embeddings.patch_embeddings.projection": "pretrained.patch_embed.proj",
        r"backbone.embeddings": "pretrained",
        r"backbone.layernorm": "pretrained.norm",
        r"backbone.encoder.layer": "pretrained.blocks",
        r"attention.output.dense": "attn.proj",
        r"layer_scale(\d).lambda1": r"ls\1.gamma",
        r"neck.reassemble_stage.layers.(\d).projection": r"depth_head.projects.\1",
        r"neck.reassemble_stage.layers.(\d).resize": r"depth_head.resize_layers.\1",
        r"neck.convs.(\d)": lambda m: f"depth_head.scratch.layer{int(m[1]) + 1}_rn",
        r"neck.fusion_stage.layers.(\d)": lambda m: f"depth_head.scratch.refinenet{4 - int(m[1])}",
        r"residual_layer(\d).convolution": r"resConfUnit\1.conv",
        r"(refinenet\d).projection": r"\1.out_conv",
        r"^head.conv1": "depth_head.scratch.output_conv1",
        r"^head.conv2": "depth_head.scratch.output_conv2.0",
        r"^head.conv3": "depth_head.scratch.output_conv2.2",
    }
    tensors = {}
    for name, tensor in stored.items():
        if ".query." in name:
            tensor = torch.cat(
                [stored[name.replace("query", n)] for n in ("query", "key", "value")]
            )
            name = name.replace("attention.attention.query", "attn.qkv")
        for pattern, replacement in rules.items():
            name = re.sub(pattern, replacement, name)
        if "attention" not in name:
            tensors[name] = tensor
    return tensors


@pytest.fixture(scope="module")
def network():
    return oracle()


@pytest.fixture(scope="module")
def folder(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("indoor")
    network.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def tensors(folder):
    return authors_layout(load_file(folder / "model.safetensors"))


@pytest.fixture
def imported(mde, tmp_path):
    """Runs `mde import` on a path, or on an object that it saves first."""
    out = tmp_path / "out.safetensors"

    def run(source, *options):
        if isinstance(source, dict):
            torch.save(source, source := tmp_path / "checkpoint.pth")
        if error := mde("import", source, "--out", out, "--overwrite", *options):
            raise MdeError(error)
        return out

    return run


def assert_matches(ours, theirs, size):
    image = torch.from_numpy(np.stack([tube_pattern(size, size, phase) for phase in (0, 2)]))
    with torch.inference_mode():
        expected = theirs(normalised(image)).predicted_depth
        assert expected.std() > 0.1
        torch.testing.assert_close(ours(image, None)[0], expected, atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("size", [28, 154, 518])
def test_depth_matches_transformers(network, folder, imported, size):
    ours, card = load_network(imported(folder, "--size", size))
    assert (card.architecture, card.max_depth, card.room_scale) == ("vits", 20, True)
    assert_matches(ours, network, size)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["vitb", "vitl"])
def test_the_larger_sizes_match_too(architecture):
    theirs = oracle(architecture)
    ours = VitDpt(architecture, 70, 20.0)
    tensors = ours.state_dict() | renamed(theirs.state_dict())
    ours.load_state_dict(
        tensors | {"encoder.positions": resized_positions(tensors["encoder.positions"], 70)}
    )
    assert_matches(ours, theirs, 70)


@pytest.mark.slow
def test_the_authors_layout_gives_the_same_model(folder, tensors, imported):
    assert "depth_head.scratch.refinenet4.resConfUnit1.conv1.weight" in tensors
    expected = load_file(imported(folder))
    wrapped = {
        "model": {f"module.{n}": t for n, t in tensors.items()},
        "args": argparse.Namespace(),
    }
    for checkpoint in (tensors, wrapped):
        model = imported(checkpoint, "--kind", "metric", "--max-depth", "20m")
        torch.testing.assert_close(load_file(model), expected, atol=0, rtol=0)


def test_the_papers_checkpoint_gives_millimetres_with_no_calibration(network, tensors, imported):
    model = imported({"model": tensors, "epoch": 29}, "--kind", "paper", "--size", 56)
    rgb = np.maximum(tube_pattern(56, 56), 60)
    with torch.inference_mode():
        share = network(normalised(torch.from_numpy(rgb)[None])).predicted_depth[0] / 20
    np.testing.assert_allclose(DepthEstimator.load(model)(rgb).depth, share * 0.1, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "Give --kind"),
        (["--max-depth", "20m"], "Give --kind"),
        (["--kind", "metric"], "Give --max-depth"),
        (["--kind", "relative", "--max-depth", "100mm"], "give no metres"),
        (["--kind", "paper", "--size", "512"], "multiple of 14"),
    ],
)
def test_what_a_file_cannot_tell_is_asked_for(tensors, imported, options, cause):
    with pytest.raises(MdeError, match=cause):
        imported(tensors, *options)


@pytest.mark.parametrize(("kind", "mean"), [("relative", IMAGENET[0]), ("endoomni", [0.5] * 3)])
def test_relative_weights_never_give_metres(tensors, imported, mde, tmp_path, kind, mean):
    model = imported({"model": tensors}, "--kind", kind)
    assert read_model(model)[0]["encoder.mean"].tolist() == pytest.approx(mean)
    with pytest.raises(MdeError, match="gives no metres"):
        DepthEstimator.load(model)
    assert "gives no metres" in mde("export", model, "--out", tmp_path / "model.onnx")


def test_a_relative_folder_cannot_be_called_metric(folder, imported, tmp_path):
    config = shutil.copytree(folder, tmp_path / "relative") / "config.json"
    config.write_text(config.read_text().replace('"metric"', '"relative"'))
    assert read_model(imported(config.parent))[1].units == "none"
    with pytest.raises(MdeError, match="says that it is relative"):
        imported(config.parent, "--kind", "metric", "--max-depth", "100mm")


@pytest.mark.parametrize("options", [("--kind", "paper"), ("--max-depth", "100mm")])
def test_a_room_cannot_be_called_an_airway(folder, imported, options):
    with pytest.raises(MdeError, match="gives a range of 20 m"):
        imported(folder, *options)


@pytest.mark.slow
def test_dinov2_is_recognised_in_both_layouts(imported, tensors, tmp_path):
    dinov2 = Dinov2Model(backbone("vits")).eval()
    dinov2.save_pretrained(tmp_path / "dinov2")
    encoder = VitDpt("vits", 56, 0.1)
    encoder.load_state_dict(load_file(imported(tmp_path / "dinov2", "--size", 56)), strict=False)
    image = torch.from_numpy(tube_pattern(56, 56))[None]
    expected = dinov2(normalised(image)).pooler_output
    torch.testing.assert_close(encoder.encode(image, None, 0)[1], expected, atol=1e-4, rtol=0)
    bare = {n.removeprefix("pretrained."): t for n, t in tensors.items() if "pretrained" in n}
    assert read_model(imported(bare))[1].units == "none"


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        ("pretrained.blocks.3.ls1.gamma", None, r"1 missing \(encoder.blocks.3.scale1"),
        ("pretrained.register_tokens", torch.zeros(1, 4, 384), r"1 unknown \(register_tokens"),
        ("depth_head.projects.0.bias", torch.zeros(5), "1 of another shape"),
        ("pretrained.norm.bias", torch.full((384,), torch.nan), "1 not finite"),
        ("pretrained.cls_token", torch.zeros(1, 1, 1536), "only ViT-S, B and L"),
    ],
)
def test_loading_is_strict(tensors, imported, tmp_path, name, tensor, cause):
    spoilt = {n: t for n, t in (tensors | {name: tensor}).items() if t is not None}
    save_file(spoilt, tmp_path / "spoilt.safetensors")
    with pytest.raises(MdeError, match=cause):
        imported(tmp_path / "spoilt.safetensors", "--kind", "paper")


def test_pickled_code_is_never_run(imported, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(MdeError, match="was not opened"):
        imported({"model": MakesAFolder()})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"PK\3\4cut"])
def test_a_failed_download_is_named(imported, tmp_path, content):
    (tmp_path / "model.pth").write_bytes(content)
    with pytest.raises(MdeError, match="not a checkpoint"):
        imported(tmp_path / "model.pth")


def test_a_hub_name_is_looked_up_and_a_mistyped_path_is_not(
    folder, imported, tmp_path, monkeypatch
):
    cached = tmp_path / "hub/models--lab--indoor"
    shutil.copytree(folder, cached / "snapshots" / ("a" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("a" * 40)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.chdir(tmp_path)
    assert read_model(imported("lab/indoor"))[1].name == "indoor"
    for path in ("weights/model.pth", "hub/indoor"):
        with pytest.raises(MdeError, match="no such file or folder"):
            imported(path)

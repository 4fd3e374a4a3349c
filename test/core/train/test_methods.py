"""The methods from end to end, at the smoke recipe's size."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from factories import log_of
from safetensors.numpy import load_file

from mde_core import DepthEstimator, Framing, MdeError
from mde_core.io.sources.factory import open_sequences
from mde_core.model.card import TranslatorCard
from mde_core.model.generator import Generator
from mde_core.model.weights import save_translator
from mde_core.train.cut.apply import translate_frame
from mde_core.train.recipe import read_recipe
from mde_core.train.trainer import train

pytestmark = pytest.mark.slow

SHORT = ("schedule.steps=3", "schedule.checkpoint_every=2", "schedule.precision=fp32")
REPAIRED_COMPACT = (
    "model={input_size: 32, attention_blocks: 0}",
    "adaptation.repaired=true",
    "adaptation.match_histograms=true",
)
on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="GPU kernels do not repeat exactly")


@pytest.fixture
def frame(smoke):
    source = open_sequences(Path("data/smoke/unlabelled"), truth=False)[0]
    return source.read(0).rgb, source.calibration


def changed_parts(before, after):
    before, after = load_file(before), load_file(after)
    return {name.split(".")[0] for name in before if (before[name] != after[name]).any()}


def assert_deploys(mde, model, rgb):
    assert mde("export", model, "--out", model.with_suffix(".onnx")) is None
    exported, original = (DepthEstimator.load(path) for path in (model.with_suffix(".onnx"), model))
    exported.card.require_airway_scale()
    np.testing.assert_allclose(exported(rgb).depth, original(rgb).depth, rtol=1e-3)


def test_the_smoke_recipe_learns_a_model_that_knows_its_scope(smoke, frame, mde, tmp_path):
    assert mde("train", smoke, "--out", tmp_path, "--set", "schedule.checkpoint_every=4") is None
    first, *_, last = log_of(tmp_path)
    assert {"supervised", "discriminator", "adversarial", "consistency"} <= last.keys()
    assert all(last[key] < first[key] for key in ("absrel", "shape_absrel", "supervised"))
    rgb, camera = frame
    found = DepthEstimator.load(tmp_path / "best.safetensors")(rgb).camera
    np.testing.assert_allclose(found.matrix, camera.matrix, rtol=0.03)
    assert_deploys(mde, tmp_path / "model.safetensors", rgb)


@on_cpu
@pytest.mark.parametrize("repairs", [(), REPAIRED_COMPACT], ids=["paper", "repaired"])
def test_a_resumed_joint_run_equals_an_unbroken_one(smoke, tmp_path, interrupt, repairs):
    recipe = read_recipe(smoke, [*SHORT, "schedule.accumulate=2", *repairs])
    interrupt(lambda: train(recipe, tmp_path / "broken"), 3)
    assert not changed_parts(train(recipe, tmp_path / "whole"), train(recipe, tmp_path / "broken"))
    assert [entry["step"] for entry in log_of(tmp_path / "broken")] == [2, 3]


@on_cpu
def test_two_processes_equal_two_accumulated_passes(smoke, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = (
        f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    words = ["-m", "mde_core.train", smoke, "--out", tmp_path / "two", "--set", *SHORT]
    subprocess.run(
        [sys.executable, "-m", *launcher.split(), *words],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        check=True,
        timeout=300,
    )
    train(read_recipe(smoke, [*SHORT, "schedule.accumulate=2"]), tmp_path / "one")
    for two, one in zip(log_of(tmp_path / "two"), log_of(tmp_path / "one"), strict=True):
        for name in ("supervised", "consistency", "absrel"):
            assert two[name] == pytest.approx(one[name], rel=2e-3)


def test_mixed_precision_stays_near_fp32(smoke, tmp_path):
    losses = []
    for precision in ("fp32", "bf16"):
        settings = ["model.input_size=28", "schedule.steps=1", f"schedule.precision={precision}"]
        train(read_recipe(smoke, [*settings, "schedule.batch_size=2"]), tmp_path / precision)
        losses.append(log_of(tmp_path / precision)[0]["supervised"])
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


def test_dfa_changes_only_the_encoder_and_deploys(smoke, vit_file, frame, mde, tmp_path):
    dfa = ["adaptation={adversarial: 1, separate_encoder: true}", f"model.start_from={vit_file()}"]
    model = train(read_recipe(smoke, [*SHORT, *dfa]), tmp_path)
    assert changed_parts(vit_file(), model) == {"encoder"}
    assert not changed_parts(model, tmp_path / "best.safetensors")
    assert_deploys(mde, model, frame[0])


def test_rg_uda_translates_each_frame_and_deploys(smoke, vit_file, frame, mde, tmp_path):
    generator = Generator(TranslatorCard(56, 4, 1))
    torch.nn.init.normal_(generator.paint.weight, std=0.02)
    save_translator(tmp_path / "cut.safetensors", generator)
    settings = [f"model.start_from={vit_file()}", f"model.translator={tmp_path}/cut.safetensors"]
    model = train(read_recipe(smoke, [*settings, "schedule.steps=0"]), tmp_path / "run")
    rgb = np.maximum(frame[0][20:76, 20:76], 60)
    whole = Framing(find_border=False, screening=False)
    plain, translating = (DepthEstimator.load(each, framing=whole) for each in (vit_file(), model))
    expected = plain(translate_frame(generator, rgb, np.ones((56, 56), bool))).depth
    assert np.abs(expected / plain(rgb).depth - 1).max() > 0.02
    np.testing.assert_allclose(translating(rgb).depth, expected, rtol=4e-3)
    assert_deploys(mde, model, rgb)


def test_room_scale_weights_give_a_zero_shot_score_or_an_encoder(smoke, vit_file, tmp_path):
    room = vit_file(max_depth=20.0)
    start = f"model.start_from={room}"
    zero_shot = train(read_recipe(smoke, [start, "schedule.steps=0"]), tmp_path / "zero")
    assert not changed_parts(room, zero_shot)
    assert log_of(zero_shot.parent)[0]["absrel"] > 10
    assert DepthEstimator.load(zero_shot).card.room_scale
    still = ["schedule.steps=1", "schedule.learning_rate=0"]
    started = train(read_recipe(smoke, [start, *still]), tmp_path / "started")
    assert changed_parts(room, started) == {"head"}
    assert DepthEstimator.load(started).card.max_depth == 0.1
    with pytest.raises(MdeError, match="room-scale"):
        train(read_recipe(smoke, [start, "adaptation.separate_encoder=true"]), tmp_path / "dfa")


@pytest.mark.parametrize("method", ["consistency: 1", "separate_encoder: true"])
def test_the_compact_model_takes_the_same_methods(smoke, frame, tmp_path, method):
    settings = ["model={start_from: bundled}", f"adaptation={{adversarial: 1, {method}}}"]
    model = train(read_recipe(smoke, [*SHORT, *settings]), tmp_path)
    depths = [DepthEstimator.load(path)(*frame).depth for path in (model, None)]
    assert 0 < np.nanmedian(np.abs(depths[0] / depths[1] - 1)) < 0.5


def test_the_compact_model_learns_a_vits_depth(smoke, vit_file, tmp_path):
    teacher = vit_file(max_depth=0.4)
    settings = ["model={input_size: 32, max_depth_mm: 400}", f"adaptation={{teacher: {teacher}}}"]
    recipe = read_recipe(
        smoke, [*settings, "schedule={steps: 100, batch_size: 8, augmentation: paper}"]
    )
    models = [DepthEstimator.load(path) for path in (teacher, train(recipe, tmp_path))]
    (source,) = open_sequences(Path("data/smoke/unlabelled"), truth=False)
    frames = [source.read(index).rgb for index in range(source.count)]
    taught, learnt = (
        np.array([model(rgb, source.calibration).depth for rgb in frames]) for model in models
    )
    # The true depth is about a fifth of this teacher's.
    assert np.nanmedian(learnt / taught) == pytest.approx(1, abs=0.3)

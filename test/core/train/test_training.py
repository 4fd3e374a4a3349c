import re
import shutil

import numpy as np
import pytest
import torch
from factories import log_of
from safetensors.numpy import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mde_core import DepthEstimator, FieldOfView
from mde_core.evaluation.run import score_sources
from mde_core.io.sources.factory import open_sequences
from mde_core.model.compact import CompactNet
from mde_core.train import loop, trainer
from mde_core.train.recipe import read_recipe
from mde_core.train.run import Run
from mde_core.utils.files.images import read_rgb

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def recipe_file(tmp_path_factory, sequence_folder):
    folder = tmp_path_factory.mktemp("training")
    (folder / "recipe.yaml").write_text(
        f"""
model: {{input_size: 64}}
train:
  - folder: {folder}/train
    simulate: {{patients: 1, scopes: 4, views: 4, size: 96}}
validation:
  - folder: {sequence_folder}
schedule: {{steps: 60, batch_size: 8, checkpoint_every: 20}}
"""
    )
    return folder / "recipe.yaml"


@pytest.fixture(scope="module")
def finished(recipe_file):
    return trainer.train(read_recipe(recipe_file), recipe_file.parent / "run")


def test_a_model_learns_exports_and_predicts(finished, mde, sequence_folder, tmp_path):
    log = log_of(finished.parent)
    assert log[-1]["loss"] < 0.7 * log[0]["loss"]
    assert log[-1]["shape_absrel"] < 0.25
    assert mde("export", finished, "--out", tmp_path / "model.onnx") is None
    assert DepthEstimator.load(tmp_path / "model.onnx").card.provenance.simulation_only
    assert (
        mde("predict", sequence_folder, "--out", tmp_path, "--model", tmp_path / "model.onnx")
        is None
    )


def test_a_resumed_run_equals_an_unbroken_one(
    finished, recipe_file, tmp_path, interrupt, mde, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(loop, "SAVE_PERIOD", 0)
        patch.setattr(loop, "SAVING_SHARE", np.inf)
        interrupt(lambda: trainer.train(read_recipe(recipe_file), tmp_path), 23)
    assert Run(tmp_path, "").saved()[0] == 22
    assert "another recipe" in mde("train", recipe_file, "--out", tmp_path, "--set", "seed=1")
    assert mde("train", tmp_path / "recipe.yaml", "--out", tmp_path) is None
    resumed = load_file(tmp_path / "model.safetensors")
    # GPU kernels are not bit-reproducible.
    tolerance = 0.05 if torch.cuda.is_available() else 0
    for name, weight in load_file(finished).items():
        np.testing.assert_allclose(resumed[name], weight, rtol=tolerance, atol=tolerance)


def test_a_finished_run_is_never_overwritten(finished, recipe_file, mde):
    assert "finished run" in mde("train", recipe_file, "--out", finished.parent)


def test_fine_tuning_starts_from_the_given_weights(finished, recipe_file, tmp_path):
    overrides = [f"model.start_from={finished}", "schedule.steps=2", "schedule.learning_rate=0"]
    tuned = trainer.train(read_recipe(recipe_file, overrides), tmp_path)
    name = "shape_head.weight"
    np.testing.assert_array_equal(load_file(tuned)[name], load_file(finished)[name])
    assert DepthEstimator.load(tuned).card.provenance.steps == 62


def test_the_best_checkpoint_is_kept_beside_the_last(finished, sequence_folder):
    best = DepthEstimator.load(finished.parent / "best.safetensors", steady=False)
    absrel = score_sources(best, open_sequences(sequence_folder, truth=True)).overall.absrel
    assert absrel == pytest.approx(
        min(entry["absrel"] for entry in log_of(finished.parent)), rel=1e-3
    )


def test_tensorboard_gets_curves_and_depth_but_no_frames(finished):
    events = EventAccumulator(str(finished.parent / "tensorboard")).Reload()
    assert len(events.Scalars("loss/supervised")) == 60
    assert [event.step for event in events.Scalars("validation/absrel")] == [20, 40, 60]
    depth_and_labels = events.Images("validation")[0]
    assert (depth_and_labels.width, depth_and_labels.height) == (6 * 64, 2 * 64)
    assert read_rgb(finished.parent / "samples/validation.jpg").shape == (3 * 64, 6 * 64, 3)


def test_a_diverging_run_stops_with_its_cause(recipe_file, mde, tmp_path):
    wild = ["schedule.learning_rate=1000", "schedule.weight_decay=1000"]
    error = mde("train", recipe_file, "--out", tmp_path, "--set", *wild)
    assert re.search(r"supervised .*loss is not finite at step \d+; lower the learning rate", error)
    assert not (tmp_path / "model.safetensors").exists()


def test_state_and_recipe_of_format_1_resume(recipe_file, unet_file, tmp_path):
    """Written here as the first release wrote them: by name, with only the keys it knew."""
    weights = load_file(unet_file)
    first = CompactNet(attention_blocks=0, uncertainty=False)
    state = {name: weights[name] for name in first.state_dict()}
    for name, weight in first.named_parameters():
        zeros = np.zeros(weight.shape, np.float32)
        if weight.ndim == 4 and "head" not in name:
            state[f"{name}/velocity"] = zeros
        else:
            state |= {f"{name}/exp_avg": zeros, f"{name}/exp_avg_sq": zeros + 1}
            state[f"{name}/step"] = np.array(59, np.float32)
    notes = {"format_version": "1", "step": "59", "data": "0123456789abcdef"}
    save_file(state, tmp_path / "state.safetensors", notes)
    shutil.copy(recipe_file, tmp_path / "recipe.yaml")
    (tmp_path / "log.jsonl").write_text('{"step": 40, "loss": 0.5, "absrel": NaN}\n')
    model = trainer.train(read_recipe(recipe_file), tmp_path)
    assert load_file(model).keys() == first.state_dict().keys()
    assert [entry["step"] for entry in log_of(model.parent)] == [40, 59, 60]
    name = "encoder.0.0.0.weight"
    np.testing.assert_allclose(load_file(model)[name], weights[name], atol=1e-3)
    assert load_file(tmp_path / "state.safetensors")["broadcast.bias/step"] == 60


@pytest.mark.parametrize("setting", ["schedule.accumulate=3", "schedule.accumulate=8"])
def test_a_batch_must_split_evenly(recipe_file, mde, tmp_path, setting):
    assert "does not split" in mde("train", recipe_file, "--out", tmp_path, "--set", setting)


def test_pairs_are_not_split(recipe_file, mde, tmp_path):
    settings = "loss.invariance=1", "schedule.batch_size=7"
    assert "pairs" in mde("train", recipe_file, "--out", tmp_path, "--set", *settings)


def test_a_vit_that_takes_the_rays_serves_any_lens_and_gives_an_uncertainty(
    recipe_file, vit_file, sequence_folder, mde, tmp_path
):
    model = f"{{architecture: vits, input_size: 56, view: equidistant, start_from: {vit_file()}}}"
    settings = [f"model={model}", "schedule={steps: 2, batch_size: 4, learning_rate: 1e-4}"]
    trained = trainer.train(read_recipe(recipe_file, settings), tmp_path / "run")
    assert mde("export", trained, "--out", tmp_path / "vit.onnx") is None
    estimator = DepthEstimator.load(tmp_path / "vit.onnx")
    assert estimator.card.scope is None
    rgb = read_rgb(sequence_folder / "images/000000.jpg")
    frame = estimator(rgb, FieldOfView(100))
    assert 0.1 < np.nanmedian(frame.uncertainty / frame.depth) < 2
    image, rays = frame.view.from_frame(rgb), frame.view.rays
    narrower = rays * np.float32([0.5, 0.5, 1])[:, None, None]
    assert np.abs(estimator.backend(image, narrower)[0] / frame.view_depth - 1).mean() > 1e-3

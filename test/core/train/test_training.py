import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from factories import make_camera, tilted_plane
from safetensors.numpy import load_file

from mde_core import DepthEstimator, MdeError
from mde_core.io.images import write_image
from mde_core.io.sequence import write_depth
from mde_core.runtime.pattern import tube_pattern
from mde_core.train import trainer
from mde_core.train.augment import augment
from mde_core.train.losses import depth_loss
from mde_core.train.recipe import Loss, read_recipe
from mde_core.train.samples import Samples

RECIPES = Path(__file__).parents[3] / "training"


@pytest.fixture(scope="module")
def recipe_file(tmp_path_factory, sequence_folder):
    folder = tmp_path_factory.mktemp("training")
    (folder / "recipe.yaml").write_text(
        f"""
model: {{input_size: 64}}
train:
  - folder: {folder}/train
    simulate: {{patients: 1, scopes: 4, views: 8, size: 96}}
validation:
  - folder: {sequence_folder}
schedule: {{steps: 60, batch_size: 8, checkpoint_every: 20}}
"""
    )
    return folder / "recipe.yaml"


@pytest.fixture(scope="module")
def finished(recipe_file):
    return trainer.train(read_recipe(recipe_file), recipe_file.parent / "run")


def samples_of(tmp_path, depth_along):
    camera = make_camera()
    for part in ("images", "depth"):
        (tmp_path / part).mkdir()
    camera.to_yaml(tmp_path / "camera.yaml")
    write_image(tmp_path / "images/0.png", tube_pattern(320, 240))
    write_depth(tmp_path / "depth/0.png", depth_along(camera.rays()))
    return Samples([tmp_path], 64, tmp_path / "cache")


def test_a_model_learns_exports_and_predicts(finished, mde, sequence_folder, tmp_path):
    log = [json.loads(line) for line in (finished.parent / "log.jsonl").read_text().splitlines()]
    assert log[-1]["loss"] < 0.7 * log[0]["loss"]
    assert log[-1]["shape_absrel"] < 0.25
    assert mde("export", finished, "--out", tmp_path / "model.onnx") is None
    assert DepthEstimator.load(tmp_path / "model.onnx").card.provenance.simulation_only
    assert (
        mde("predict", sequence_folder, "--out", tmp_path, "--model", tmp_path / "model.onnx")
        is None
    )


def test_a_resumed_run_equals_an_unbroken_one(finished, recipe_file, tmp_path, monkeypatch, mde):
    draw = trainer._batch

    def interrupted(samples, recipe, step):
        if step == 33:
            raise KeyboardInterrupt
        return draw(samples, recipe, step)

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "_batch", interrupted)
        with pytest.raises(KeyboardInterrupt):
            trainer.train(read_recipe(recipe_file), tmp_path)
    assert "another recipe" in mde("train", recipe_file, "--out", tmp_path, "--set", "seed=1")
    assert mde("train", tmp_path / "recipe.yaml", "--out", tmp_path) is None
    resumed = load_file(tmp_path / "model.safetensors")
    # GPU kernels are not bit-reproducible.
    tolerance = 0.05 if torch.cuda.is_available() else 0
    for name, weight in load_file(finished).items():
        np.testing.assert_allclose(resumed[name], weight, rtol=tolerance, atol=tolerance)


def test_a_finished_run_is_never_overwritten(finished, recipe_file, mde):
    assert "finished run" in mde("train", recipe_file, "--out", finished.parent)


def test_data_faults_stop_the_run_before_it_starts(recipe_file, sequence_folder, mde, tmp_path):
    def train_on(folder):
        return mde(
            "train",
            recipe_file,
            "--out",
            tmp_path / "run",
            "--set",
            f"train=[{{folder: {folder}}}]",
        )

    assert "both the training and the validation set" in train_on(sequence_folder)
    shutil.copytree(sequence_folder, tmp_path / "copy")
    (tmp_path / "copy/depth/000002.png").unlink()
    assert "000002.png" in train_on(tmp_path / "copy")


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.name)
def test_shipped_recipes_load(path):
    recipe = read_recipe(path, ["schedule.learning_rate=5e-6", "train.0.folder=elsewhere"])
    assert (recipe.schedule.learning_rate, recipe.train[0].folder) == (5e-6, "elsewhere")


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("schedule.stpes=5", "stpes"),
        ("schedule.steps=0", "steps"),
        ("train.9.folder=x", "train.9"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_an_error(recipe_file, override, cause):
    with pytest.raises(MdeError, match=cause):
        read_recipe(recipe_file, [override])


def test_a_scale_error_costs_its_logarithm_and_nothing_else():
    truth = torch.linspace(0.005, 0.05, 128).reshape(2, 8, 8)
    depth = (truth * 1.5).requires_grad_()
    truth[0, :3] = torch.nan
    loss = depth_loss(depth, truth, 0.1, Loss())
    assert loss.item() == pytest.approx(np.log(1.5), abs=1e-5)
    loss.backward()
    assert depth.grad.isfinite().all()
    assert (depth.grad[0, :3] == 0).all()


def test_labels_are_never_blended_across_edges_or_holes(tmp_path):
    def steps(rays):
        return np.select([rays[..., 0] < -0.1, rays[..., 0] < 0.2], [0.01, 0.03], np.nan)

    depth = samples_of(tmp_path, steps).batch(np.array([0]))[2]
    assert set(np.rint(depth[np.isfinite(depth)] * 1e4)) == {100, 300}


def test_augmented_depth_still_lies_on_a_plane_through_its_rays(tmp_path, rng):
    samples = samples_of(tmp_path, tilted_plane)
    for _ in range(16):
        image, rays, depth = (array[0] for array in samples.batch(np.array([0])))
        augment(image, rays, depth, rng)
        assert (np.diff(rays[0], axis=1) > 0).all()
        assert (np.diff(rays[1], axis=0) > 0).all()
        known, angle = np.isfinite(depth), np.hypot(rays[0], rays[1]) + 1e-9
        points = np.stack([*(rays[:2] * np.tan(angle) / angle * depth), depth])[:, known]
        normal = np.linalg.lstsq(points.T, np.full(known.sum(), 0.02), rcond=None)[0]
        np.testing.assert_allclose(np.sort(np.abs(normal)), [0.1, 0.2, 1], atol=1e-3)


def test_fine_tuning_starts_from_the_given_weights(finished, recipe_file, tmp_path):
    overrides = [f"model.start_from={finished}", "schedule.steps=2", "schedule.learning_rate=0"]
    tuned = trainer.train(read_recipe(recipe_file, overrides), tmp_path)
    name = "shape_head.weight"
    np.testing.assert_array_equal(load_file(tuned)[name], load_file(finished)[name])
    assert DepthEstimator.load(tuned).card.provenance.steps == 62

import json
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import trimesh
from factories import save_video
from tubes import RADIUS, tube_frames, tube_pose, with_smooth_error

from mde_core import DepthEstimator
from mde_core.anatomy.raycast import Raycaster
from mde_core.evaluation.consistency.light import Light, Shading
from mde_core.evaluation.consistency.meter import FrameResiduals
from mde_core.evaluation.consistency.surface import Surface, surface_grid
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.model.weights import read_model
from mde_core.pipeline.ct_scaler import CtScaler, read_ct
from mde_core.runtime.model_files import BUNDLED_MODEL, read_card
from mde_core.train.adaptation.check import Check
from mde_core.train.adaptation.clips import Clips
from mde_core.train.adaptation.labels import write_labelled
from mde_core.train.adaptation.plan import Budget, write_recipe
from mde_core.train.adaptation.refinement import correction
from mde_core.train.adaptation.shading import ShadingTerm
from mde_core.train.adaptation.wall import WallTerm
from mde_core.train.recipe import read_recipe

NUMBERS = range(0, 40, 5)


@pytest.fixture(scope="module")
def frames():
    return tube_frames(NUMBERS)


def surfaces_of(frames):
    grid = surface_grid(frames[0].view)
    return [Surface.of(each, grid, each.view_depth) for each in frames]


def shape_error(surface, field, truth):
    return surface.at(surface.log_range + field - truth.log_range).std()


def test_shading_corrects_the_shape_under_a_light_fitted_to_wrong_depth(frames, rng):
    surfaces = surfaces_of([with_smooth_error(each, rng, 0.06) for each in frames])
    light = Light.fit([Shading(each).table() for each in surfaces])
    before, after = [], []
    for surface, truth in zip(surfaces, surfaces_of(frames), strict=True):
        field = correction(surface, [ShadingTerm(surface, light)])
        before.append(shape_error(surface, 0, truth))
        after.append(shape_error(surface, field, truth))
        medians = [np.median(surface.at(surface.log_range + each)) for each in (0, field)]
        assert medians[0] == pytest.approx(medians[1], abs=1e-4)
    assert np.mean(after) < 0.75 * np.mean(before)


def test_the_ct_corrects_the_shape_and_leaves_a_tumour_that_it_lacks(frames, rng):
    tumour = np.zeros((128, 128), bool)
    tumour[70:100, 20:50] = True
    true = replace(frames[2], view_depth=frames[2].view_depth * np.float32(1 - tumour / 2))
    surface, truth = surfaces_of([with_smooth_error(true, rng, 0.08), true])
    tube = trimesh.creation.cylinder(RADIUS, 0.3, sections=96).subdivide_to_size(0.02)
    pose = tube_pose(NUMBERS[2])
    pose[:3, 3] += 0.0005
    field = correction(surface, [WallTerm(surface, Raycaster(tube), pose)])
    assert shape_error(surface, field, truth) < 0.75 * shape_error(surface, 0, truth)
    assert abs((surface.log_range + field - truth.log_range)[tumour].mean()) < 0.1


@pytest.mark.parametrize("count", [1, 7, 100, 539, 722, 10_000, 108_000])
@pytest.mark.parametrize("share", [0, 0.03, 1, 5])
def test_clips_are_apart_and_keep_to_their_share(count, share):
    clips = Clips.of(count, share)
    learnt, held_out = ({*chain(*each)} for each in (clips.learnt, clips.held_out))
    assert learnt
    assert not learnt & held_out
    assert learnt | held_out <= {*range(count)}
    assert len(learnt | held_out) <= max(540, share * count + 360)
    if count >= 100:
        assert not {number + step for number in held_out for step in (-2, -1, 1, 2)} & learnt
        assert len(held_out) / len(learnt) == pytest.approx(0.26, abs=0.02)


GOOD = FrameResiduals(shading=0.05, gap=0.05, change=0.1, ct=0.07, scale=0.1)


@pytest.mark.parametrize(
    ("changes", "answered", "frames", "reason"),
    [
        ({"shading": 0.045}, 20, 20, None),
        ({"shading": 0.045, "ct": np.nan}, 20, 20, None),
        ({}, 20, 20, "inconsistency is 0.0893, against 0.0893"),
        ({"shading": 0.03, "gap": 0.07}, 20, 20, "motion_residual"),
        ({"shading": 0.03, "ct": 0.08}, 20, 20, "ct_residual"),
        ({"shading": 0.03, "scale": 0.2}, 20, 20, "scale_correction"),
        ({"shading": 0.03}, 15, 15, "answers 15 held-out frames, against 20"),
        ({"shading": 0.03}, 20, 0, "too few"),
    ],
)
def test_a_model_passes_only_if_it_gains_and_loses_nowhere(changes, answered, frames, reason):
    failures = Check(20, [20, answered], [(GOOD, GOOD._replace(**changes))] * frames).failures
    assert [reason in each for each in failures] == [True] * bool(reason)


def test_the_plan_follows_the_machine_and_the_video(vit_file, tmp_path):
    bundled = read_card(BUNDLED_MODEL)
    slow, fast, gpu = (Budget(bundled, 900, seconds) for seconds in (0.4, 0.1, 0.0005))
    assert fast.steps(5000) == pytest.approx(4 * slow.steps(5000), rel=0.02)
    assert 16 * fast.steps(5000) * fast.sample_seconds < 900
    assert slow.frames < fast.frames < gpu.frames <= 5000
    assert gpu.steps(100) == gpu.steps(200) / 2
    for metres in (0.2, 20):
        budget = Budget(read_card(vit_file(metres)), 900, 0.5)
        write_recipe(tmp_path / "recipe.yaml", budget, "vit.safetensors", tmp_path, 200, "video")
        model = read_recipe(tmp_path / "recipe.yaml").model
        assert (model.architecture, model.input_size) == ("vits", 56)
        assert model.max_depth_mm == (200 if metres < 1 else 100)


@pytest.mark.slow
def test_labels_take_their_scale_from_the_ct(examination, estimator, tmp_path):
    teacher = DepthEstimator(estimator.backend, scale_factor=1.3)
    teacher.ct_scaler = CtScaler(read_ct(examination / "airway.ply"))
    source = open_input(examination, ReaderOptions(truth=True))
    counts = write_labelled(source, [range(46)], teacher, 128, tmp_path)
    assert 0 < counts.localized <= counts.labelled <= 23
    truths = {each.name: each.truth.depth for each in source if each.truth}
    labels = {e.name: e.truth.depth for e in open_input(tmp_path, ReaderOptions(truth=True))}
    name = max(labels.keys() & truths.keys())
    assert np.nanmedian(labels[name]) == pytest.approx(np.nanmedian(truths[name]), rel=0.15)


@pytest.mark.slow
def test_adapt_resumes_and_says_that_a_model_is_no_better(mde, flight_folder, interrupt, tmp_path):
    out = tmp_path / "out"
    command = "adapt", flight_folder, "--minutes", 0, "--out", out

    def run():
        assert mde(*command)  # It has stopped, with a status of its own.
        raise KeyboardInterrupt

    interrupt(run, before=2)
    labels = {path: path.stat().st_mtime_ns for path in out.glob("frames/*/depth/*")}
    assert 5 < len(labels) < 20
    assert "other inputs or options" in mde(*command, "--no-screening")
    recipe = out / "recipe.yaml"  # With no learning, the model is its parent.
    recipe.write_text(recipe.read_text().replace("learning_rate: 0.0005", "learning_rate: 0"))
    assert "not shown to be better" in mde(*command)
    assert labels == {path: path.stat().st_mtime_ns for path in labels}
    assert "Keep airway" in (report := (out / "report.html").read_text())
    assert "Its own depth is 1.00 times" in report
    assert "nothing shows which scale" in report
    tensors, card = read_model(out / "model.safetensors")
    parent, _ = read_model(BUNDLED_MODEL.with_suffix(".safetensors"))
    assert all(tensors[name].equal(parent[name].float()) for name in parent if "running" in name)
    assert read_card(out / "model.onnx") == card
    degrees = json.loads((out / "frames/000/counts.json").read_text())["degrees"]
    assert card.fov_deg == pytest.approx((degrees / 1.1, degrees * 1.1), abs=3)
    assert f"{len(labels)} frames of video" in card.describe()
    assert card.uncertainty
    assert card.recognition
    assert not card.provenance.simulation_only
    assert "finished adaptation" in mde(*command)


def test_adapt_refuses_what_it_cannot_use_and_leaves_nothing(mde, tmp_path, unet_file):
    save_video(video := tmp_path / "blank.mp4", [np.zeros((64, 64, 3), np.uint8)] * 5)
    command = "adapt", video, "--out", (out := tmp_path / "out")
    assert "has no calibration" in mde(*command)
    assert "from a .safetensors" in mde(*command, "--fov", 90, "--model", BUNDLED_MODEL)
    assert "missing.nii.gz" in mde(*command, "--fov", 90, "--ct", "missing.nii.gz")
    assert "no frame can be learnt from" in mde(*command, "--fov", 90, "--model", unet_file)
    assert not out.exists()
    assert "already holds files" in mde("adapt", video, "--fov", 90, "--out", tmp_path)

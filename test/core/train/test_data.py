import json
import shutil

import numpy as np
import pytest
import torch
from factories import make_camera, tilted_plane
from videos import as_video_sequence

from mde_core import Camera, MdeError
from mde_core.io.sources.factory import open_sequences
from mde_core.io.sources.sequence import label_path, read_depth, write_depth
from mde_core.runtime.pattern import tube_pattern
from mde_core.train.data import preparing
from mde_core.train.data.augment import AUGMENTATIONS
from mde_core.train.data.batch import Batch, Draws
from mde_core.train.data.datasets import prepare_data
from mde_core.train.data.samples import Samples
from mde_core.train.recipe import read_recipe
from mde_core.train.run import Run
from mde_core.utils.files.images import write_image


def samples_of(folder, depth_along, kind="equidistant", size=64):
    camera = make_camera()
    for part in ("images", "depth"):
        (folder / part).mkdir()
    camera.to_yaml(folder / "camera.yaml")
    write_image(folder / "images/0.png", tube_pattern(320, 240))
    write_depth(folder / "depth/0.png", depth_along(camera.rays()))
    return Samples(open_sequences(folder, truth=True), size, kind, folder / "cache")


@pytest.fixture
def copied(smoke, tmp_path):
    """A copy of the smoke data to spoil, and a function that prepares it."""
    sets = {name: tmp_path / name for name in ("train", "validation", "unlabelled")}
    for name, folder in sets.items():
        shutil.copytree(f"data/smoke/{name}/0000/00", folder)

    def prepare(*overrides):
        sources = [f"{name}=[{{folder: {folder}}}]" for name, folder in sets.items()]
        recipe = read_recipe(smoke, [*sources, *overrides])
        view = "equidistant" if recipe.model.architecture == "compact" else "square_crop"
        return prepare_data(recipe, Run(tmp_path / "run", ""), view)

    return prepare


@pytest.fixture
def split(copied, tmp_path):
    """The same data as the paper lays it out: all translated frames in one folder."""
    (tmp_path / "fake_B").mkdir()

    def pairs(name, suffix):
        (tmp_path / f"{name}_mm").mkdir()
        for image in sorted((tmp_path / name / "images").iterdir()):
            entry = {
                "image": f"fake_B/{name}{image.name}",
                "depth": f"{name}_mm/{image.stem}{suffix}",
            }
            # Only the label gets another size: a resized frame's border may be a pixel off.
            shutil.copy(image, tmp_path / entry["image"])
            depth = np.nan_to_num(read_depth(label_path(image))).repeat(2, 0).repeat(2, 1) * 1000
            if suffix == ".npz":
                np.savez(tmp_path / entry["depth"], depth=depth)
            else:
                np.save(tmp_path / entry["depth"], depth)
            yield entry

    real = [str(path) for path in (tmp_path / "unlabelled/images").iterdir()]
    validation = list(pairs("validation", ".npy"))
    train = {"render": list(pairs("train", ".npz")), "real": real}
    return {"train": train, "val_render": validation, "val_real": validation[:2]}


@pytest.mark.parametrize(("kind", "size"), [("equidistant", 64), ("square_crop", 518)])
def test_labels_are_never_blended_across_edges_or_holes(tmp_path, kind, size):
    def steps(rays):
        return np.select([rays[..., 0] < -0.1, rays[..., 0] < 0.2], [0.01, 0.03], np.nan)

    depth = samples_of(tmp_path, steps, kind, size).examples()["depth"].astype(float)
    assert set(np.rint(depth[np.isfinite(depth)] * 1e4)) == {100, 300}


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_augmented_depth_still_lies_on_a_plane_through_its_rays(tmp_path, name):
    samples, normals = samples_of(tmp_path, tilted_plane), set()
    records, cpu = samples.records(np.zeros(64, int)), torch.device("cpu")
    batch, draws = Batch.of(records, cpu), Draws(0, 0, range(64), cpu)
    for augment in AUGMENTATIONS[name]:
        batch = augment(batch, draws)
    for image, rays, depth in zip(
        batch.image.numpy(), batch.rays.numpy(), batch.depth.numpy(), strict=True
    ):
        assert (np.diff(rays[0], axis=1) > 0).all()
        assert (np.diff(rays[1], axis=0) > 0).all()
        known, angle = np.isfinite(depth), np.hypot(rays[0], rays[1]) + 1e-9
        assert image[known].mean() > 10 * image[~known].mean()
        points = np.stack([*(rays[:2] * np.tan(angle) / angle * depth), depth])[:, known]
        normal = np.linalg.lstsq(points.T, np.full(known.sum(), 0.02), rcond=None)[0]
        np.testing.assert_allclose(np.sort(np.abs(normal)), [0.1, 0.2, 1], atol=1e-3)
        normals.add(tuple(normal.round(1)))
    assert len(normals) == 8


@pytest.mark.slow
def test_every_fault_is_reported_at_once(copied, tmp_path):
    (tmp_path / "train/depth/000002.png").write_bytes(b"")
    write_depth(tmp_path / "validation/depth/000001.png", np.full((50, 96), 0.01))
    (tmp_path / "validation/boundary/000001.png").unlink()
    (tmp_path / "unlabelled/images/000003.jpg").write_bytes(b"")
    write_image(tmp_path / "validation/boundary/000004.png", np.zeros((9, 9), np.uint8))
    (tmp_path / "validation/boundary/000005.png").unlink()
    Camera(96, 96, 40, 40, 47.5, 47.5).to_yaml(tmp_path / "unlabelled/camera.yaml")
    with pytest.raises(MdeError, match="all 6 are listed"):
        copied()
    listing = (tmp_path / "run/problems.txt").read_text()
    for fault in ("000002.png: not a readable", "and 96x50", "000003.jpg", "000004.png", "lens of"):
        assert fault in listing


@pytest.mark.slow
def test_the_compact_network_needs_renders_as_wide_as_the_real_lens(copied, tmp_path):
    compact = "model={input_size: 32}"
    assert copied(compact).scope is None
    Camera(96, 96, 90, 90, 47.5, 47.5).to_yaml(tmp_path / "unlabelled/camera.yaml")
    with pytest.raises(MdeError, match=r"spans 5\d degrees, and the labelled views cover"):
        copied(compact)
    (tmp_path / "unlabelled/camera.yaml").unlink()
    with pytest.raises(MdeError, match=r"camera\.yaml is missing"):
        copied(compact)


@pytest.mark.slow
@pytest.mark.parametrize("learnt", ["train", "unlabelled"])
def test_validation_frames_are_never_learnt_from(copied, tmp_path, learnt):
    with pytest.raises(MdeError, match="both the training and the validation set"):
        copied(f"validation=[{{folder: {tmp_path / learnt}}}]")


@pytest.mark.slow
def test_a_split_file_gives_the_same_samples_as_the_folders(copied, split, tmp_path):
    (tmp_path / "split.json").write_text(json.dumps(split), encoding="utf-8-sig")
    expected, data = copied(), copied(f"split={tmp_path}/split.json")
    assert [len(data.train), len(data.validation), len(data.real)] == [32, 8, 16]
    assert (len(data.held_out), data.scope) == (2, None)
    ratio = data.train.examples()["depth"] / expected.train.examples()["depth"]
    assert np.nanmedian(ratio) == pytest.approx(1, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("domain", ["render", "real"])
def test_a_split_by_frame_is_refused(copied, split, tmp_path, domain):
    frame = split["train"][domain].pop()
    split[f"val_{domain}"] = [
        split["val_render"][0] | {"image": frame} if domain == "real" else frame
    ]
    (tmp_path / "split.json").write_text(json.dumps(split))
    with pytest.raises(MdeError, match="never by frame"):
        copied(f"split={tmp_path}/split.json")


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1e-3, 100])
def test_arrays_in_another_unit_are_refused(copied, split, tmp_path, factor):
    for label in (tmp_path / "validation_mm").iterdir():
        np.save(label, np.load(label) * factor)
    (tmp_path / "split.json").write_text(json.dumps(split))
    with pytest.raises(MdeError, match="Which unit"):
        copied(f"split={tmp_path}/split.json")


@pytest.mark.slow
def test_worker_processes_prepare_what_one_process_does(sequence_folder, tmp_path, monkeypatch):
    sources = open_sequences(sequence_folder, truth=True) * 2
    whole = Samples(sources, 32, "equidistant", tmp_path / "whole")
    monkeypatch.setattr(preparing, "SHORTEST_STRETCH", 4)
    monkeypatch.setattr(preparing, "WORTH_PROCESSES", 0)
    cut = Samples(sources, 32, "equidistant", tmp_path / "cut")
    assert [each.usable for each in cut.summaries] == [[*range(6)], [*range(6, 12)]]
    ours, theirs = (samples.records(np.arange(12)) for samples in (cut, whole))
    both = ours["valid"] & theirs["valid"]
    assert both.sum() > 0.98 * theirs["valid"].sum()
    np.testing.assert_allclose(ours["angles"], theirs["angles"], atol=0.02)
    for field in ("image", "depth"):
        np.testing.assert_allclose(ours[field][both], theirs[field][both], rtol=0.01)


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_label_of_another_size_gives_the_same_sample(tmp_path, factor):
    expected = samples_of(tmp_path, tilted_plane).examples()
    camera = make_camera().resized(round(320 * factor), round(240 * factor))
    write_depth(tmp_path / "depth/0.png", tilted_plane(camera.rays()))
    found = Samples(open_sequences(tmp_path, True), 64, "equidistant", tmp_path).examples()
    np.testing.assert_array_equal(found["image"], expected["image"])
    ratio = found["depth"].astype(float) / expected["depth"]
    assert np.isfinite(ratio).sum() > 0.97 * np.isfinite(expected["depth"]).sum()
    assert np.nanpercentile(np.abs(ratio - 1), 90) < 2e-3


def test_a_video_gives_its_labelled_frames(sequence_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(preparing, "SHORTEST_STRETCH", 2)
    folder = as_video_sequence(sequence_folder, tmp_path / "exam", labelled=(1, 2, 5))
    found, whole = (
        Samples(open_sequences(each, True), 32, "equidistant", tmp_path)
        for each in (folder, sequence_folder)
    )
    assert len(found) == 3
    ours, theirs = found.records(np.arange(3)), whole.records(np.array([1, 2, 5]))
    both = ours["valid"] & theirs["valid"]
    for field in ("image", "depth"):
        np.testing.assert_allclose(ours[field][both], theirs[field][both], rtol=0.01)


@pytest.mark.slow
def test_frames_with_no_label_are_counted_and_left_out(copied, tmp_path, capsys):
    (tmp_path / "train/depth/000002.png").unlink()
    assert len(copied().train) == 31
    assert "1 training frames have no label" in capsys.readouterr().err
    shutil.rmtree(tmp_path / "train/depth")
    with pytest.raises(MdeError, match="has no label"):
        copied()

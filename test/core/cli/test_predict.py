from dataclasses import replace

import cv2
import numpy as np
import pytest
from factories import bordered_frame

from mde_core import Camera
from mde_core.io.video.container import VideoReader
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.utils.files.images import read_rgb, write_image
from mde_core.view.calibration_check import MISMATCH


@pytest.fixture
def video(tmp_path):
    path = tmp_path / "my scope.AVI"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 200))
    for phase in range(12):
        writer.write(bordered_frame("circle", 320, 200, phase)[0][..., ::-1].copy())
    writer.release()
    return path


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_sequence_gives_what_python_gives(sequence_folder, mde, tmp_path, estimator):
    assert mde("predict", sequence_folder, "--out", tmp_path, "--preview") is None
    assert names(tmp_path / "depth") == [f"{index:06d}.npy" for index in range(6)]
    rgb = read_rgb(sequence_folder / "images/000000.jpg")
    expected = estimator(rgb, Camera.from_yaml(sequence_folder / "camera.yaml")).depth
    np.testing.assert_array_equal(np.load(tmp_path / "depth/000000.npy"), expected)
    assert read_rgb(tmp_path / "preview/000005.jpg").shape == (192, 384, 3)


def test_a_video_gives_numbered_frames_and_a_video(video, mde, tmp_path):
    assert mde("predict", video, "--out", tmp_path, "--fov", 100, "--preview") is None
    assert names(tmp_path / "depth") == [f"{index:06d}.npy" for index in range(12)]
    assert [rgb.shape for _, rgb in VideoReader(tmp_path / "preview.mp4")] == [(200, 640, 3)] * 12


def test_a_cut_video_is_reported(video, mde, tmp_path):
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert "damaged" in mde("predict", video, "--out", tmp_path, "--fov", 100)


@pytest.mark.slow
def test_results_are_replaced_only_when_asked(video, sequence_folder, mde, tmp_path):
    assert mde("predict", video, "--out", tmp_path, "--fov", 100) is None
    image = ["predict", sequence_folder / "images/000004.jpg", "--out", tmp_path]
    assert "--overwrite" in mde(*image, "--fov", 100)
    assert "degrees" in mde(*image, "--fov", 12, "--overwrite")
    assert len(names(tmp_path / "depth")) == 12
    assert mde(*image, "--fov", 100, "--overwrite") is None
    assert names(tmp_path / "depth") == ["000004.npy"]


def test_the_camera_is_never_guessed(video, mde, tmp_path):
    assert "--camera YAML, or --fov DEG" in mde("predict", video, "--out", tmp_path)


def test_images_with_one_stem_are_refused(mde, tmp_path):
    for name in ("a.png", "a.jpg"):
        write_image(tmp_path / name, bordered_frame("none")[0])
    assert "collide" in mde("predict", tmp_path, "--out", tmp_path / "out", "--fov", 90)


@pytest.mark.parametrize("name", ["junk.png", "junk.mp4", "missing.png"])
def test_unreadable_input_is_one_line(mde, tmp_path, name):
    (tmp_path / name.replace("missing", "other")).write_text("junk")
    assert name in mde("predict", tmp_path / name, "--out", tmp_path / "out", "--fov", 90)


def test_labels_are_not_taken_for_earlier_results(video, mde, tmp_path):
    (tmp_path / "depth").mkdir()
    np.save(tmp_path / "depth/000000.npy", [1.0])
    assert "not written by" in mde("predict", video, "--out", tmp_path, "--fov", 90, "--overwrite")
    assert np.load(tmp_path / "depth/000000.npy") == [1.0]


def test_a_calibration_that_fits_no_frame_is_an_error(video, mde, tmp_path, monkeypatch):
    refusals = iter(["the picture is blank", *[f"{MISMATCH}: it is mirrored"] * 11])
    estimate = DepthEstimator.__call__
    monkeypatch.setattr(
        DepthEstimator, "__call__", lambda *given: replace(estimate(*given), refusal=next(refusals))
    )
    assert "it is mirrored" in mde("predict", video, "--out", tmp_path, "--fov", 100)

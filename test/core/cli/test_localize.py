import base64
import csv
import json
import re
import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
from examinations import CT, FRAMES
from rosbags.highlevel import AnyReader

from mde_core.io.sources.factory import open_input
from mde_core.io.trajectories.poses import read_poses
from mde_core.localization import localizer
from mde_core.pipeline.playback import Playback
from mde_core.utils.files.images import write_image

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def _one_localizer():
    """All runs have the same CT, and building its view library is most of a short run."""
    build, built = localizer.Localizer, []

    def shared(ct):
        built[:] = built or [build(ct)]
        return built[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(localizer, "Localizer", shared)
        yield


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture
def stills(examination, tmp_path):
    """A folder of three frames, and the words that localize it. Its names are awkward."""
    folder = tmp_path / "<i>ward"
    folder.mkdir()
    shutil.copy(examination / "camera.yaml", folder)
    rgb = np.pad(open_input(examination).read(0).rgb[8:-8, 8:-8], ((8, 8), (8, 8), (0, 0)))
    write_image(folder / "=1+1.png", rgb)
    (folder / "cut.png").write_bytes(b"")
    write_image(folder / "flat.png", np.where(rgb > 0, 255, 0).astype(np.uint8))
    return ["localize", folder, "--ct", examination / CT, "--out"]


def test_localize_follows_the_scope(mde, examination, tmp_path):
    assert mde("localize", examination, "--ct", CT, "--out", tmp_path) is None
    poses, rows = np.loadtxt(tmp_path / "poses.txt"), rows_of(tmp_path / "frames.csv")
    truth = read_poses(examination / "poses.txt")
    tracked = np.array([row["state"] == "tracking" for row in rows])
    np.testing.assert_allclose(poses[:, 0], truth.times, atol=1e-4)
    assert np.isnan(poses[~tracked, 1:]).all()
    assert tracked.sum() > FRAMES / 4
    assert np.median(np.linalg.norm(poses[:, 1:4] - truth.positions, axis=1)[tracked]) < 0.002
    assert np.median(np.abs((poses[:, 4:] * truth.quaternions).sum(axis=1))[tracked]) > 0.99
    assert "trachea" in {row["airway"] for row in rows}
    assert f"Tracked in {tracked.mean():.0%}" in (tmp_path / "report.html").read_text()


def test_every_frame_gets_a_row_and_names_stay_text(mde, stills, tmp_path):
    out = tmp_path / "out"
    assert mde(*stills, out) is None
    assert [row["frame"] for row in rows_of(out / "frames.csv")] == ["'=1+1", "cut", "flat"]
    assert np.loadtxt(out / "poses.txt").shape == (3, 8)
    page = (out / "report.html").read_text()
    assert "<i>" not in page
    assert "&lt;i&gt;ward" in page
    assert str(tmp_path) not in page
    shown, refused = (
        cv2.imdecode(np.frombuffer(base64.b64decode(each), np.uint8), 1)[:200]
        for each in re.findall('base64,([^"]*)', page)
    )
    assert refused.max() < 5 < 100 < shown.max()


def test_only_whole_results_replace_earlier_ones(mde, stills, tmp_path, monkeypatch):
    out = tmp_path / "out"
    assert "would pass for its true poses" in mde(*stills, stills[1])
    out.mkdir()
    (out / "poses.txt").write_text("mine")
    assert "not written by mde localize" in mde(*stills, out, "--overwrite")
    (out / "poses.txt").rename(out / "mine.txt")
    assert mde(*stills, out) is None
    assert "--overwrite" in mde(*stills, out)

    def interrupt(playback):
        raise KeyboardInterrupt

    before = {path: path.read_bytes() for path in out.iterdir()}
    (stills[1] / "cut.png").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(Playback, "finish", interrupt)
        assert mde(*stills, out, "--overwrite")
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    assert mde(*stills, out, "--overwrite") is None
    assert (len(rows_of(out / "frames.csv")), (out / "mine.txt").read_text()) == (2, "mine")


def test_evaluate_scores_the_trajectory_that_it_writes(mde, examination, stills, tmp_path):
    words = ["--ct", CT, "--out", tmp_path, "--max", "tracking.position_error_mm=0.001"]
    assert "tracking.position_error_mm" in mde("evaluate", examination, *words)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    found, truth = np.loadtxt(tmp_path / "trajectory.txt"), read_poses(examination / "poses.txt")
    errors = found[:, 1:4] - truth.positions[np.rint(found[:, 0] * 30).astype(int)]
    median = 1e3 * np.median(np.linalg.norm(errors, axis=1))
    assert metrics["tracking"]["position_error_mm"] == pytest.approx(median, abs=1e-3)
    assert metrics["tracking"]["tracked_share"] == metrics["ct_scaled_share"] == len(found) / FRAMES
    assert metrics["left_out"] == [CT]
    assert "<h2>Tracking in the CT" in (tmp_path / "report.html").read_text()

    # A robot's poses are in the room, and are no truth in the CT.
    (stills[1] / "poses.txt").write_text("".join(f"{t} 0.9 0 0 0 0 0 1\n" for t in (0, 0.1, 0.2)))
    assert mde("evaluate", *stills[1:], tmp_path, "--overwrite") is None
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["tracking"]["within_5mm_share"] is None
    assert "the tracking is not scored" in metrics["inputs"][0]["warnings"][-1]
    assert mde("evaluate", stills[1], "--out", tmp_path, "--overwrite") is None
    assert not (tmp_path / "trajectory.txt").exists()


def test_predict_says_which_frames_have_the_cts_scale(mde, examination, tmp_path):
    words = ["--ct", CT, "--out", tmp_path, "--bag", "--topics", "localization/pose"]
    assert mde("predict", examination, *words) is None
    sources = Counter(row["scale_source"] for row in rows_of(tmp_path / "predicted_scales.csv"))
    assert 0 < sources["ct"] < sources.total() == FRAMES
    with AnyReader([tmp_path]) as bag:
        counts = {topic: info.msgcount for topic, info in bag.topics.items()}
    assert counts["/endoscope/localization/pose"] == sources["ct"]
    assert counts["/endoscope/localization/status"] == FRAMES

import base64
import csv
import json
import re
import shutil

import bags
import cv2
import numpy as np
import pytest
from bags import IMAGES, MS, TRUTH, session, stamp_at, write_bag
from factories import bordered_frame
from videos import as_video_sequence

from mde_core.cli.main import main
from mde_core.evaluation.run import score_sources
from mde_core.io.sources.factory import open_sequences
from mde_core.io.sources.sequence import read_depth
from mde_core.utils.files.images import decode_rgb, read_rgb, write_image


@pytest.fixture
def evaluate(mde, tmp_path):
    def run(*words):
        assert mde("evaluate", *words, "--out", tmp_path / "out", "--overwrite") is None
        return json.loads((tmp_path / "out/metrics.json").read_text())

    return run


@pytest.fixture
def folder(sequence_folder, tmp_path):
    return shutil.copytree(sequence_folder, tmp_path / "flight")


def rows_in(tmp_path):
    with (tmp_path / "out/frames.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def pictures_in(tmp_path):
    found = re.findall(r'base64,([^"]+)"', (tmp_path / "out/report.html").read_text())
    return [decode_rgb(base64.b64decode(each)) for each in found]


@pytest.mark.slow
def test_a_sequence_scores_as_in_training(evaluate, folder, estimator, tmp_path):
    metrics, expected = (
        evaluate(folder),
        score_sources(estimator, open_sequences(folder, True)).overall,
    )
    for name in ("d1", "d2", "absrel", "rmse_mm", "silog", "answered"):
        assert metrics[name] == pytest.approx(getattr(expected, name), rel=1e-5)
    assert metrics["scale_aligned_absrel"] == pytest.approx(expected.shape_absrel, rel=1e-5)
    by_frame = [float(row["absrel"]) for row in rows_in(tmp_path)]
    assert (len(by_frame), np.mean(by_frame)) == (6, pytest.approx(expected.absrel, rel=1e-5))
    page = (tmp_path / "out/report.html").read_text()
    assert f"Worst: AbsRel {max(by_frame):.3f}" in page
    assert len(pictures_in(tmp_path)) == 3 * 4
    assert not re.search(r'https?:|<script|<link|src="(?!data:)', page)


@pytest.mark.slow
def test_a_video_with_some_labels_scores_as_its_images_do(evaluate, folder, mde, tmp_path):
    video = as_video_sequence(folder, tmp_path / "exam", labelled=(0, 4))
    evaluate(folder)
    expected = [float(rows_in(tmp_path)[number]["absrel"]) for number in (0, 4)]
    metrics = evaluate(video)
    assert (metrics["frames"], metrics["scored_frames"]) == (6, 2)
    assert metrics["absrel"] == pytest.approx(np.mean(expected), rel=1e-3)
    assert mde("predict", video, "--out", tmp_path / "depth") is None
    assert len(list(tmp_path.glob("depth/depth/*.npy"))) == 6


@pytest.mark.slow
def test_labels_are_found_however_they_are_numbered(evaluate, folder):
    clean = evaluate(folder)["absrel"]
    for path in [*folder.glob("images/*"), *folder.glob("depth/*"), folder / "camera.yaml"]:
        stem = str(int(path.stem)) if path.parent.name == "images" else path.stem
        path.rename(path.with_name(stem + path.suffix.upper()))
    assert evaluate(folder)["absrel"] == clean
    (folder / "depth/000003.PNG").unlink()
    assert evaluate(folder)["inputs"][0]["unpaired_frames"] == 1


@pytest.mark.slow
def test_a_c3vd_folder_scores_as_its_sequence_does(evaluate, folder, tmp_path):
    (published := tmp_path / "data/cecum_t1_a").mkdir(parents=True)
    for index in range(6):
        rgb = read_rgb(folder / f"images/{index:06d}.jpg")
        depth = read_depth(folder / f"depth/{index:06d}.png")
        counts = np.nan_to_num(depth / 0.1 * 65535).clip(0, 65535).round().astype(np.uint16)
        write_image(published / f"{index}_color.png", rgb)
        write_image(published / f"{index:04d}_depth.tiff", counts)
        write_image(published / f"{index:04d}_occlusion.png", rgb)
    clean, found = evaluate(folder), evaluate(published.parent, "--camera", folder / "camera.yaml")
    assert (found["frames"], found["beyond_range_pixels"]) == (6, 0)
    assert found["rmse_mm"] == pytest.approx(clean["rmse_mm"], rel=2e-3)


def recorded_session(count=12, factor=1.1):
    """The node misses frame 2, and the truth misses frame 3. The top row is out of range."""
    entries = session(count, truth=None)
    for index in range(count):
        stamp, truth = stamp_at(index), bags.true_depth(index)
        depth = truth * np.float32(factor)
        truth[0], depth[0, 24:] = np.inf, np.inf
        entries += [("/endoscope/depth", bags.image(stamp, depth), stamp + 21 * MS)] * (index != 2)
        entries += [(TRUTH, bags.image(stamp + 3 * MS, truth))] * (index != 3)
        entries.append(("/tip", bags.pose(stamp, index / 1000)))
    return entries


def test_recorded_depth_is_scored_and_what_did_not_pair_is_counted(evaluate, tmp_path):
    metrics = evaluate(write_bag(tmp_path / "bag", recorded_session()), "--recorded")
    assert [model["model"] for model in metrics["models"]] == ["recorded"]
    assert (metrics["absrel"], metrics["latency_ms"]) == pytest.approx((0.1, 20))
    assert (metrics["scored_frames"], metrics["rejected_frames"]) == (10, 1)
    assert (metrics["false_surface_pixels"], metrics["false_surface_share"]) == (240, 0.25)
    assert metrics["inputs"][0]["unpaired_frames"] == 1
    assert [band["scored_frames"] for band in metrics["by_distance"]] == [0, 1, 8, 1, 0, 0]
    row = rows_in(tmp_path)[2]
    assert (row["outcome"], row["stamp"], row["x_m"]) == (
        "skipped",
        "1700000000.080000000",
        "0.002",
    )


def test_recorded_depth_needs_no_images(evaluate, mde, tmp_path):
    bag = write_bag(tmp_path / "bag", [each for each in recorded_session() if each[0] != IMAGES])
    metrics = evaluate(bag, "--recorded")
    assert (metrics["absrel"], metrics["rejected_frames"]) == (pytest.approx(0.1), 1)
    assert "no image topic" in mde(
        "evaluate", bag, "--recorded", "--model", "bundled", "--out", tmp_path
    )


@pytest.mark.slow
def test_the_better_method_is_named_whatever_the_order(evaluate, tmp_path):
    for name in "abc":
        write_bag(tmp_path / "bags" / name, recorded_session(factor=1.01))
    metrics = evaluate(tmp_path / "bags", "--model", "bundled", "--recorded")
    assert metrics["absrel"] == metrics["models"][0]["absrel"] > 0.1
    assert [
        (lead["score"], lead["leader"], lead["is_clear"], lead["sequences_led"])
        for lead in metrics["comparison"]
    ] == [("shared.absrel", "recorded", True, 3), ("d1", "recorded", True, 3)]
    assert "recorded is better than bundled" in (tmp_path / "out/report.html").read_text()
    assert len(pictures_in(tmp_path)) >= 2 * 3 * 4


@pytest.mark.slow
def test_a_model_that_answers_less_is_compared_on_the_shared_pixels(evaluate, vit_file, tmp_path):
    bag = write_bag(tmp_path / "bag", session())
    whole, square = evaluate(bag, "--model", "bundled", "--model", vit_file())["models"]
    assert (whole["answered"], square["answered"]) == pytest.approx((1, 0.75), abs=0.01)
    assert whole["shared"]["answered"] == 1
    assert whole["shared"]["absrel"] != whole["absrel"]


@pytest.mark.slow
def test_truth_in_millimetres_at_half_size_scores_alike(evaluate, tmp_path):
    small = [
        (TRUTH, bags.image(stamp_at(n), np.full((36, 48), 10 + n, np.uint16))) for n in range(6)
    ]
    full = evaluate(write_bag(tmp_path / "a", session()))["absrel"]
    half = evaluate(write_bag(tmp_path / "b", session(truth=None) + small))["absrel"]
    assert half == pytest.approx(full, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (lambda stamp: bags.image(stamp, bags.true_depth(0) * 1000), "which unit"),
        (lambda stamp: bags.image(stamp, bags.true_depth(0)[:40]), "aspect ratio"),
        (lambda stamp: bags.compressed_depth(stamp, bags.true_depth(0), "png", 100, 10), "152 mm"),
    ],
)
def test_unusable_truth_gives_its_cause_and_no_scores(mde, tmp_path, message, cause):
    entries = session(truth=None) + [(TRUTH, message(stamp_at(n))) for n in range(6)]
    assert cause in mde("evaluate", write_bag(tmp_path / "bag", entries), "--out", tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


def test_with_no_truth_it_reports_behaviour(evaluate, tmp_path):
    entries = session(8, truth=None)
    entries[8] = (IMAGES, bags.image(stamp_at(4), bags.picture(0) * 0))
    entries[14] = (IMAGES, bags.image(stamp_at(7), bags.picture(0)[:40]))
    metrics = evaluate(write_bag(tmp_path / "bag", entries))
    assert (metrics["d1"], metrics["absrel"], metrics["rmse_mm"]) == (None, None, None)
    assert (metrics["rejected_frames"], metrics["coverage"]) == (2, pytest.approx(0.75, abs=0.01))
    assert min(metrics["flicker"], metrics["latency_ms"]) > 0
    assert [row["outcome"] for row in rows_in(tmp_path)][4::3] == ["refused", "dropped"]
    assert "says nothing of accuracy" in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
def test_a_folder_stands_for_its_recordings_alone(evaluate, folder, mde, tmp_path):
    bag = write_bag(tmp_path / "bag", session())
    assert mde("predict", bag, "--out", tmp_path / "depth", "--bag", "--preview") is None
    write_image(tmp_path / "setup.jpg", bags.picture(0))
    assert [each["name"] for each in evaluate(tmp_path)["inputs"]] == ["bag", "flight"]


def test_one_image_is_enough(evaluate, folder):
    assert evaluate(folder / "images/000000.jpg", "--fov", 110)["scored_frames"] == 1


@pytest.mark.parametrize(
    ("limits", "status"),
    [
        ("--max absrel=0.11 --min D1=1 --max rejected_share=0.1", 0),
        ("--max absrel=0.11", 3),
        ("--max absrel=0.09", 3),
        ("--min coverage=0.999", 3),
        ("--max boundary.rmse_mm=99", 3),
    ],
)
def test_thresholds_set_the_exit_status_after_the_report_is_written(tmp_path, limits, status):
    bag = write_bag(tmp_path / "bag", recorded_session())
    assert (
        main(["evaluate", str(bag), "--recorded", "--out", str(tmp_path), *limits.split()])
        == status
    )
    assert ("Threshold missed" in (tmp_path / "report.html").read_text()) == bool(status)


@pytest.mark.parametrize("limit", ["absrl=1", "absrel", "absrel=nan"])
def test_a_mistyped_threshold_stops_before_any_work(mde, tmp_path, limit):
    with pytest.raises(SystemExit, match="2"):
        mde("evaluate", "missing", "--out", tmp_path, "--max", limit)


def test_an_earlier_evaluation_is_kept(evaluate, folder, mde, tmp_path):
    evaluate(folder)
    assert "--overwrite" in mde("evaluate", folder, "--out", tmp_path / "out")


def test_names_stay_text(evaluate, folder, tmp_path):
    name = "=1+1,<img src=x>\udce9"
    evaluate(folder.rename(tmp_path / name), shutil.copytree(tmp_path / name, tmp_path / "b"))
    assert rows_in(tmp_path)[0]["sequence"] == "'=1+1,<img src=x>?"
    page = (tmp_path / "out/report.html").read_text()
    assert "<img src=x" not in page
    assert str(tmp_path) not in page


def test_text_beside_the_picture_stays_out_of_the_report(evaluate, tmp_path):
    for index in range(3):
        rgb = bordered_frame("circle", 400, 400, index)[0]
        cv2.putText(rgb, "NAME", (12, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
        write_image(tmp_path / f"{index}.png", rgb)
    evaluate(tmp_path, "--fov", 100)
    assert pictures_in(tmp_path)[0][:12, :30].max() < 20


def test_malformed_frames_count_as_rejected(evaluate, tmp_path):
    entries = recorded_session()
    next(entry for entry in entries if entry[0] == bags.IMAGES)[1].step = 1
    metrics = evaluate(write_bag(tmp_path / "bag", entries), "--recorded")
    assert metrics["rejected_share"] == pytest.approx(2 / 12)
    assert [run["frame"] for run in metrics["inputs"][0]["left_out"]] == ["000000"]


def test_a_threshold_fails_on_a_model_that_answers_few_pixels(mde, tmp_path):
    entries = session()
    for index in range(6):
        depth = bags.true_depth(index)
        depth[:50] = np.nan
        entries.append(("/endoscope/depth", bags.image(stamp_at(index), depth)))
    bag = write_bag(tmp_path / "bag", entries)
    words = ("evaluate", bag, "--recorded", "--out", tmp_path / "out", "--max", "absrel=0.1")
    assert "answered 0.3056, which is below 0.8" in mde(*words)
    assert mde(*words, "--overwrite", "--min", "answered=0.3") is None


def test_a_bags_truth_in_tenths_of_a_millimetre_needs_its_unit(evaluate, mde, tmp_path):
    truth = np.tile(np.geomspace(0.003, 0.03, 96, dtype=np.float32), (72, 1))
    entries = session(truth=None)
    for stamp in map(stamp_at, range(6)):
        entries.append((TRUTH, bags.image(stamp, (truth * 1e4).round().astype(np.uint16))))
        entries.append(("/endoscope/depth", bags.image(stamp, truth)))
    bag = write_bag(tmp_path / "bag", entries)
    assert "--depth-unit" in mde("evaluate", bag, "--recorded", "--out", tmp_path / "out")
    assert evaluate(bag, "--recorded", "--depth-unit", "0.1mm")["absrel"] < 0.01
    (bag / "depth_unit.txt").write_text("0.1mm")
    assert evaluate(bag, "--recorded")["absrel"] < 0.01


def test_what_belongs_to_no_input_is_listed(evaluate, tmp_path):
    (data := tmp_path / "data/photos").mkdir(parents=True)
    write_bag(data.parent / "bag", recorded_session())
    (data / "a.png").touch()
    (data.parent / "case.dcm").touch()
    assert evaluate(data.parent, "--recorded")["left_out"] == ["case.dcm", "photos"]


def test_a_users_own_table_is_never_replaced(mde, tmp_path):
    (tmp_path / "frames.csv").write_text("mine")
    bag = write_bag(tmp_path / "bag", recorded_session())
    assert "not written by" in mde("evaluate", bag, "--recorded", "--out", tmp_path, "--overwrite")
    assert (tmp_path / "frames.csv").read_text() == "mine"

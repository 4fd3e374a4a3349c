import os

import numpy as np
import pytest
from videos import number_in, numbered, write_video

from mde_core import MdeError
from mde_core.io.depth_unit import DepthUnit
from mde_core.io.sources.discovery import find_all, find_left_out
from mde_core.io.sources.factory import open_input, open_sequences
from mde_core.io.sources.sequence import find_sequences
from mde_core.io.sources.source import ReaderOptions
from mde_core.utils.files.images import encode_image, write_image

JPEG = encode_image(numbered(0), ".jpg")
# Most of an airway's picture is near wall.
AIRWAY = np.tile(0.003 / np.linspace(1, 0.09, 96), (64, 1))
COLON = 2.8 * AIRWAY


def save_frames(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).write_bytes(JPEG)
    return folder


def save_sequence(folder, depth=AIRWAY, unit=1e-5, images="images", labels="depth"):
    save_frames(folder / images, ["0.jfif", "1.JPG"])
    for name in ("0.png", "1.png"):
        write_image(folder / labels / name, np.rint(depth / unit).astype(np.uint16))
    return folder


def truth_in(folder, **options):
    return next(iter(open_input(folder, ReaderOptions(truth=True, **options)))).truth.depth


@pytest.mark.parametrize(
    ("stems", "seconds"),
    [
        (["99.967", "100", "100.033", "100.1"], [0, 0.033, 0.066, 0.133]),
        (["t_1.05_left", "t_1.1_left"], [0, 0.05]),
        (["7.0", "7.33000000", "7.100000000"], [0, 0.033, 0.1]),
        (["1700000000000000000", "1700000000040000000"], [0, 0.04]),
        (["case1.1", "case1.2", "case1.10"], [None] * 3),
        (["case3.8", "case3.9", "case3.10"], [None] * 3),
        (["2", "10"], [None] * 2),
        (["100.033_cam0", "100.1_cam0"], [0, 0.067]),
        (["100,033", "100,1"], [0, 0.067]),
        (["33.35ms", "66.7ms"], [0, 0.03335]),
        (["100.033_f1", "100.1_f2"], [None] * 2),
        (["10-15-59.967", "10-16-0.033", "10-16-0.1"], [None] * 3),
        (["100.033", "100.1", "snapshot"], [None] * 3),
    ],
)
def test_names_give_the_order_and_the_times(tmp_path, stems, seconds):
    save_frames(tmp_path / "images", [f"{stem}.jpg" for stem in stems])
    frames = list(open_input(tmp_path))
    assert [frame.name for frame in frames] == stems
    assert [frame.seconds for frame in frames] == pytest.approx(seconds, abs=1e-6)
    assert [path.stem for path in open_sequences(tmp_path, False)[0].frame_files()] == stems


def test_frames_named_by_time_get_the_poses_of_those_times(tmp_path):
    save_frames(tmp_path, ["100.033.jpg", "100.067.jpg", "100.1.jpg"])
    (tmp_path / "poses.txt").write_text(
        "".join(f"{100 + n / 100} {n / 1000} 0 0 0 0 0 1\n" for n in range(12))
    )
    frames = open_input(tmp_path, ReaderOptions(poses="poses.txt"))
    assert [frame.tracking.pose[0, 3] for frame in frames] == pytest.approx([0.0033, 0.0067, 0.01])


def test_everything_below_a_folder_is_read_or_listed(tmp_path):
    root = tmp_path / "data"
    folder = save_sequence(root / os.fsdecode(b"M\xfcller"), images="Images", labels="DEPTH")
    videos = [write_video(root / name, "mpeg2video", range(2)) for name in ("a.MXF", "b.ts")]
    strays = [write_video(folder / "raw.mp4", stamps=range(2)), save_frames(root / "x", ["1.jpg"])]
    (folder / "Images/2.heic").touch()
    assert find_all([root]) == [*videos, folder]
    assert find_left_out([root]) == strays
    assert "left out: 2.heic" in open_input(folder).problems()[0]
    np.testing.assert_allclose(truth_in(folder), AIRWAY, atol=1e-5)
    np.testing.assert_allclose(open_sequences(root, True)[0].read(1).truth.depth, AIRWAY, atol=1e-5)


def test_links_are_followed_but_never_in_a_circle(tmp_path):
    root = tmp_path / "data"
    folder, linked = save_sequence(root / "a/case"), save_sequence(tmp_path / "elsewhere")
    save_sequence(tmp_path / "not asked for")
    (root / "b").mkdir()
    links = {"a/up": root, "a/top": tmp_path, "a/b": root / "b", "b/a": root / "a", "c": linked}
    for name, target in (links | {"self.mp4": root / "self.mp4"}).items():
        (root / name).symlink_to(target)
    assert find_all([root]) == find_sequences(root) == [folder, root / "c"]
    assert root / "self.mp4" in find_left_out([root])


@pytest.mark.parametrize("depth", [AIRWAY * 0.55, AIRWAY, COLON], ids=["small", "airway", "colon"])
@pytest.mark.parametrize(
    ("text", "unit"), [("0.1mm", 1e-4), ("100mm/65535", 0.1 / 65535), ("1mm", 1e-3)]
)
def test_labels_in_another_unit_are_refused_until_it_is_stated(tmp_path, depth, text, unit):
    save_sequence(tmp_path, depth, unit)
    with pytest.raises(MdeError, match=r"Which unit.*--depth-unit.*depth_unit\.txt"):
        truth_in(tmp_path)
    given = DepthUnit.parse(text)
    np.testing.assert_allclose(truth_in(tmp_path, depth_unit=given), depth, atol=unit)
    (tmp_path / "depth_unit.txt").write_text(text)
    np.testing.assert_allclose(truth_in(tmp_path), depth, atol=unit)
    np.testing.assert_allclose(
        open_sequences(tmp_path, True)[0].read(0).truth.depth, depth, atol=unit
    )
    with pytest.raises(MdeError, match="another unit"):
        truth_in(tmp_path, depth_unit=DepthUnit(1e-5))


@pytest.mark.parametrize("depth", [AIRWAY / 3, AIRWAY, COLON])
def test_lumens_of_any_usual_size_pass(tmp_path, depth):
    np.testing.assert_allclose(truth_in(save_sequence(tmp_path, depth)), depth, atol=1e-5)


@pytest.mark.parametrize("text", ["0.1 mm\r\n", "0,1MM", "100 µm", "1e-4 m", '".1mm"', "mm / 10"])
def test_units_as_people_type_them(text):
    assert DepthUnit.parse(text).metres == pytest.approx(1e-4)


@pytest.mark.parametrize("text", ["", "0.1", "0mm", "-1mm", "1,000um", "mm/0", "1e999m", "1 in"])
def test_what_is_no_unit_is_refused(text):
    with pytest.raises(MdeError, match="no unit of depth"):
        DepthUnit.parse(text)


def test_a_video_takes_the_place_of_the_images(tmp_path):
    write_video(tmp_path / "video.mp4", stamps=range(6))
    assert open_input(tmp_path).count == 6
    assert find_all([tmp_path]) == find_sequences(tmp_path) == [tmp_path]
    for name in ("000001.png", "4.PNG", "000006.png"):
        write_image(tmp_path / "depth" / name, np.rint(AIRWAY / 1e-5).astype(np.uint16))
    save_frames(tmp_path, ["setup.jpg"])
    source = open_input(tmp_path, ReaderOptions(truth=True))
    assert [number_in(frame.rgb) for frame in source if frame.truth] == [1, 4]
    assert "1 files in depth/ are named after no frame" in source.problems()[0]
    assert find_left_out([tmp_path]) == [tmp_path / "setup.jpg"]


def test_a_video_with_no_labels_hides_no_other_recording(tmp_path):
    video, other = (write_video(tmp_path / name, stamps=range(2)) for name in ("video.mp4", "z.ts"))
    assert find_all([tmp_path]) == [video, other]
    extracted = save_sequence(tmp_path / "extracted")
    assert find_sequences(tmp_path) == [extracted]
    other.unlink()
    assert find_all([tmp_path]) == [extracted, tmp_path]

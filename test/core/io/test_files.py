import numpy as np
import pytest

from mde_core import MdeError
from mde_core.arrays import normalized
from mde_core.files.folders import atomic_folder, atomic_path
from mde_core.files.images import list_images, write_image
from mde_core.io.poses import Poses, read_poses, write_poses
from mde_core.io.sequence import check_depth_unit, read_depth, write_depth

ROW = "1.5 0.01 -0.02 0.03 0 0 0.6 0.8"


def poses_from(tmp_path, text):
    (tmp_path / "poses.txt").write_bytes(text.encode())
    return read_poses(tmp_path / "poses.txt")


def test_poses_round_trip(tmp_path, rng):
    poses = Poses(np.arange(9) / 30, rng.normal(size=(9, 3)), normalized(rng.normal(size=(9, 4))))
    write_poses(tmp_path / "poses.txt", poses)
    for name, value in vars(read_poses(tmp_path / "poses.txt")).items():
        np.testing.assert_allclose(value, getattr(poses, name), atol=1e-8)


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff# comment\r\n\r\n{ROW}  # note\r\n",
        "time,tx,ty,tz,qx,qy,qz,qw\n" + ROW.replace(" ", ","),
        ROW.replace(" ", ", "),
        ROW.replace(" ", "\t"),
        ROW.replace(" ", ";").replace(".", ","),
    ],
)
def test_poses_as_people_save_them(tmp_path, text):
    poses = poses_from(tmp_path, text)
    row = np.column_stack([poses.times, poses.positions, poses.quaternions])
    np.testing.assert_allclose(row, [[1.5, 0.01, -0.02, 0.03, 0, 0, 0.6, 0.8]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no poses"),
        (f"{ROW}\n1 2 3", "line 2: expected 8"),
        (ROW.replace("0.8", "8"), "unit quaternion"),
        (ROW.replace("0.01", "nan"), "not finite"),
        (f"t x y z qw qx qy qz\n{ROW}", "columns must be"),
        (f"# t x y z qw qx qy qz\n{ROW}", "columns must be"),
    ],
)
def test_bad_poses_name_the_cause(tmp_path, text, cause):
    with pytest.raises(MdeError, match=cause):
        poses_from(tmp_path, text)


def test_depth_that_the_format_cannot_hold_becomes_unknown(tmp_path):
    write_depth(tmp_path / "0.png", np.array([[0.012344, 0.655, 0.7, np.inf, np.nan]]))
    expected = [[0.01234, 0.655, np.nan, np.nan, np.nan]]
    np.testing.assert_allclose(read_depth(tmp_path / "0.png"), expected, rtol=1e-6)


def test_labels_in_whole_millimetres_ask_for_the_unit(tmp_path):
    (tmp_path / "depth").mkdir()
    write_image(tmp_path / "depth/0.png", np.array([[5, 90]], np.uint16))
    with pytest.raises(MdeError, match="Which unit"):
        check_depth_unit(list_images(tmp_path / "depth"))
    # Beside an ordinary view, the same values are a close-up.
    write_depth(tmp_path / "depth/1.png", np.array([[0.005, 0.03]]))
    check_depth_unit(list_images(tmp_path / "depth"))


def test_images_are_listed_in_natural_order(tmp_path):
    for name in ["10.PNG", "2.jpg", "1.JPEG", "._1.jpg", "Thumbs.db"]:
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == ["1.JPEG", "2.jpg", "10.PNG"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail():
        with atomic_path(tmp_path / "file") as partial:
            partial.write_text("half")
            raise OSError("disk full")

    (tmp_path / "file").write_text("whole")
    with pytest.raises(OSError, match="disk full"):
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_a_folder_has_one_writer_and_a_killed_ones_files_go(tmp_path):
    (tmp_path / ".partial/images").mkdir(parents=True)
    with atomic_folder(tmp_path) as first:
        (first / "mine").touch()
        with pytest.raises(MdeError, match="another command"), atomic_folder(tmp_path):
            pass
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]

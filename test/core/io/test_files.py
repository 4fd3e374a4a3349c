import numpy as np
import pytest

from mde_core import MdeError
from mde_core.io.sources.sequence import check_depth_unit, read_depth, write_depth
from mde_core.utils.files.folders import atomic_folder, atomic_path
from mde_core.utils.files.images import list_images, write_image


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

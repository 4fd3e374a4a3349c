import numpy as np
import pytest
from factories import LENSES, frame_of, make_camera, tilted_plane

from mde_core.geometry.lens import Lens
from mde_core.pipeline.outputs.cloud import point_cloud
from mde_core.pipeline.outputs.preview import colourise
from mde_core.view.grid import Grid


@pytest.mark.parametrize("lens", LENSES)
def test_a_plane_stays_flat_in_the_cloud(lens):
    frame = frame_of(make_camera(lens, 1280, 720), tilted_plane)
    cloud = point_cloud(frame, Grid.reduced(frame.view))
    assert cloud.shape == (288, 512)
    np.testing.assert_allclose(0.2 * cloud["x"] - 0.1 * cloud["y"] + cloud["z"], 0.02, atol=1e-5)


def test_colours_are_packed_as_pcl_reads_them():
    frame = frame_of(make_camera(), tilted_plane, np.full((240, 320, 3), (200, 100, 50), np.uint8))
    packed = point_cloud(frame, Grid.reduced(frame.view))["rgb"].copy().view(np.uint32)
    assert (packed == 200 << 16 | 100 << 8 | 50).all()


def test_the_cloud_has_no_flying_pixels_and_nothing_beyond_range():
    def steps(rays):
        return np.select([rays[..., 0] < -0.2, rays[..., 0] < 0.2], [0.01, 0.02], 0.15)

    frame = frame_of(make_camera(), steps)
    z = point_cloud(frame, Grid.reduced(frame.view))["z"]
    assert set(np.unique(np.rint(z[~np.isnan(z)] * 1e4))) == {100, 200}
    assert np.isfinite(z).mean() > 0.55


@pytest.mark.slow
@pytest.mark.parametrize("lens", LENSES)
def test_the_rectified_set_is_aligned_and_pinhole(lens):
    camera = make_camera(lens, 800, 600)
    frame = frame_of(camera, tilted_plane, np.rint(127 + 127 * camera.rays()).astype(np.uint8))
    grid = Grid.rectified(frame.view)
    assert grid.camera.lens == Lens()
    assert max(grid.camera.width, grid.camera.height) == 512
    depth, rays = grid.depth(frame), grid.camera.rays()
    valid = np.isfinite(depth)
    assert valid.mean() > 0.65
    np.testing.assert_allclose(depth[valid], tilted_plane(rays)[valid], rtol=5e-4)
    np.testing.assert_allclose(grid.colour(frame)[valid], 127 + 127 * rays[valid], atol=1.2)


def test_preview_colours_do_not_depend_on_the_frame():
    near, far, nothing, beyond = colourise(np.array([[0.003, 0.08, np.nan, np.inf]]), 0.1)[0]
    np.testing.assert_array_equal(colourise(np.array([[0.003, 0.004]]), 0.1)[0, 0], near)
    assert near[0] > near[2]
    assert far[2] > far[0]
    assert (nothing.tolist(), beyond.tolist()) == ([0] * 3, [255] * 3)

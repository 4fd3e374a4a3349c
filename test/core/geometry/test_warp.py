from dataclasses import replace

import numpy as np
import pytest
from factories import LENSES, frame_of, make_camera, tilted_plane

from mde_core.geometry.warp import DepthWarp, ImageWarp, pixel_map
from mde_core.view.model_view import ModelView


@pytest.mark.slow
@pytest.mark.parametrize("lens", LENSES)
def test_the_lattice_agrees_with_solving_every_pixel(lens):
    target, source = make_camera(lens, 1001, 750), make_camera("equidistant", 128, 128)
    np.testing.assert_allclose(pixel_map(target, source), source.project(target.rays()), atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.parametrize("size", [(320, 240), (1917, 1079)])
def test_depth_comes_back_on_the_input_grid(lens, size):
    camera = make_camera(lens, *size)
    depth = frame_of(camera, tilted_plane).depth
    assert depth.dtype == np.float32
    error = np.abs(depth / tilted_plane(camera.rays()) - 1)
    assert error[3:-3, 3:-3].max() < 5e-4
    # Resizing holds the last value over the outermost pixels.
    assert error.max() < 3e-3


@pytest.mark.slow
@pytest.mark.parametrize("lens", LENSES)
def test_the_view_shows_each_direction_where_its_rays_say(lens):
    camera = make_camera(lens, 960, 720)
    painted = np.rint(127 + 127 * camera.rays()).astype(np.uint8)
    view = ModelView(camera, np.ones((720, 960), bool), 128)
    valid = view.from_frame.valid
    assert valid.mean() > 0.6
    expected = 127 + 127 * view.camera.rays()[valid]
    np.testing.assert_allclose(view.from_frame(painted)[valid], expected, atol=1.1)
    angle = np.hypot(view.rays[0], view.rays[1])
    np.testing.assert_allclose(np.cos(angle), view.camera.rays()[..., 2], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_resizing_a_crop_gives_what_remapping_it_gives(seed):
    rng = np.random.default_rng(seed)
    x, y, side, size = rng.integers((0, 0, 100, 56), (200, 60, 400, 200)).tolist()
    camera, content = make_camera("plumb_bob", 640, 480), np.zeros((480, 640), bool)
    content[y : y + side, x : x + side] = True
    crop = camera.cropped(x, y, side, side).resized(size, size)
    both = crop, replace(crop, cx=crop.cx + 1e-7)  # The second is no exact crop.
    painted = np.rint(127 + 127 * camera.rays()).astype(np.uint8)
    images = [ImageWarp(camera, each, content)(painted)[2:-2, 2:-2] for each in both]
    np.testing.assert_allclose(*images, atol=1)
    depth = tilted_plane(crop.rays()).astype(np.float32)
    np.testing.assert_allclose(*(DepthWarp(each, camera, content)(depth, 1) for each in both), 1e-3)


@pytest.mark.parametrize("size", [(320, 240), (1917, 1079)])
def test_beyond_the_range_is_infinite_and_never_a_wall(size):
    camera = make_camera("equidistant", *size)
    frame = frame_of(camera, lambda rays: np.where(rays[..., 2] > 0.98, 0.15, 0.02))
    assert frame.depth[round(camera.cy), round(camera.cx)] == np.inf
    assert not np.isnan(frame.depth).any()
    assert frame.depth[np.isfinite(frame.depth)].max() <= 0.1

import numpy as np
from factories import make_camera, tilted_plane

from mde_core.geometry.cloud import Unprojection


def test_points_project_back_onto_their_pixels_by_depth_and_by_range():
    camera = make_camera()
    unprojection, depth = Unprojection(camera), tilted_plane(camera.rays()).astype(np.float32)
    depth[0, :3] = np.nan, np.inf, 0
    pixels = np.flatnonzero(np.isfinite(depth) & (depth > 0))
    points = unprojection.points(depth)
    expected = np.column_stack([pixels % camera.width, pixels // camera.width])
    np.testing.assert_allclose(camera.project(points.astype(float)), expected, atol=0.01)
    np.testing.assert_array_equal(points[:, 2], depth.ravel()[pixels])
    by_range = unprojection.points_at(unprojection.ranges(depth), pixels)
    np.testing.assert_allclose(by_range.T, points, atol=1e-7)

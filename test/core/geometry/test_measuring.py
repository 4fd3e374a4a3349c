import numpy as np
import pytest
from factories import LENSES, make_camera, tilted_plane
from scipy.spatial.transform import Rotation

from mde_core import MdeError
from mde_core.geometry.measuring import DepthRuler

CAMERA = make_camera()


def tube_depth(camera, radius, offset=(0, 0), turn=(0, 0, 0)):
    """The depth inside a tube, and each pixel's place along it. `offset` is the camera's."""
    rays = camera.rays()
    own = rays @ Rotation.from_rotvec(turn).as_matrix()
    a, b = (own[..., :2] ** 2).sum(-1), own[..., :2] @ offset
    ranges = (np.sqrt(b * b + a * (radius**2 - np.dot(offset, offset))) - b) / a
    depth = ranges * rays[..., 2]
    return np.where(depth > 0.1, np.inf, depth), ranges * own[..., 2]


@pytest.mark.parametrize("lens", LENSES)
def test_the_distance_is_that_of_the_points_through_any_lens(lens):
    camera = make_camera(lens)
    points = np.array([[-0.008, 0.004, 0.022], [0.01, -0.005, 0.0175]])  # On the plane.
    found = DepthRuler(camera, tilted_plane(camera.rays())).distance(*camera.project(points))
    assert found.metres == pytest.approx(np.linalg.norm(points[1] - points[0]), rel=2e-3)
    assert np.isnan(found.deviation)


def test_the_deviation_is_the_spread_of_noisy_measurements(rng):
    depth, pixels = tube_depth(CAMERA, 0.006)[0], ((30, 40), (200, 150))
    predicted = DepthRuler(CAMERA, depth, depth * np.hypot(0.04, 0.03), 0.03).distance(*pixels)
    lengths = []
    for _ in range(400):
        noisy = depth * np.exp(rng.normal(0, 0.03))
        noisy[[40, 150], [30, 200]] *= np.exp(rng.normal(0, 0.04, 2))
        lengths.append(DepthRuler(CAMERA, noisy).distance(*pixels).metres)
    assert np.std(lengths) == pytest.approx(predicted.deviation, rel=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_a_bore_is_measured_from_any_place_in_it_despite_noise_and_a_tool(seed):
    rng = np.random.default_rng(seed)
    radius = rng.uniform(0.002, 0.012)
    depth, _ = tube_depth(
        CAMERA, radius, rng.uniform(-0.4, 0.4, 2) * radius, rng.uniform(-0.3, 0.3, 3)
    )
    depth *= np.exp(rng.normal(0, 0.02, depth.shape))
    depth[170:, 130:190] *= 0.4
    assert DepthRuler(CAMERA, depth).bore_diameter().metres == pytest.approx(2 * radius, rel=0.02)


def test_a_pixel_chooses_the_cross_section_of_a_stepped_bore():
    (wide, along), (narrow, _) = (tube_depth(CAMERA, radius) for radius in (0.006, 0.004))
    step = 0.013 / along * wide
    ruler = DepthRuler(CAMERA, np.where(along < 0.013, wide, np.maximum(narrow, step)))
    near, far = CAMERA.project(np.array([[0.006, 0, 0.009], [0.004, 0, 0.02]]))
    found = [ruler.bore_diameter(pixel).metres for pixel in (near, far)]
    assert found == pytest.approx([0.012, 0.008], rel=0.02)


def test_what_cannot_be_measured_is_refused():
    depth = tube_depth(CAMERA, 0.006)[0]
    with pytest.raises(MdeError, match="beyond the range"):
        DepthRuler(CAMERA, depth).distance((10, 10), (CAMERA.cx, CAMERA.cy))
    with pytest.raises(MdeError, match="outside the frame"):
        DepthRuler(CAMERA, depth).distance((10, 10), (-1, 10))
    one_side = np.where(np.arange(320) < 100, depth, np.nan)
    for no_bore in (tilted_plane(CAMERA.rays()), one_side, depth * np.nan):
        with pytest.raises(MdeError, match=r"too little|not a round tube"):
            DepthRuler(CAMERA, no_bore).bore_diameter()

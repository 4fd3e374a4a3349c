from dataclasses import replace

import numpy as np
import pytest
import trimesh
from factories import LENSES, make_camera
from scipy.spatial.transform import Rotation

from mde_core.geometry.camera import FieldOfView
from mde_core.geometry.trajectory import Trajectory
from mde_core.sim.airway import Airway
from mde_core.sim.appearance import UNTEXTURED, Appearance, Lamps, Sensor, Tissue
from mde_core.sim.renderer import Renderer
from mde_core.sim.scope import Scope
from mde_core.sim.simulation import Simulation

TOLERANCE = 0.01e-3
# CT coordinates can lie far from the origin, where float32 is coarse.
CENTRE = np.array([0.3, -0.2, 1.5])


def render(mesh, camera, position=(0, 0, 0), turn=None, appearance=None):
    turn = turn or Rotation.identity()
    poses = Trajectory(np.zeros(1), CENTRE + np.array([position]), turn.as_quat()[None])
    renderer = Renderer(Airway(mesh.copy().apply_translation(CENTRE)))
    return next(
        renderer.views(Scope(camera), poses, appearance or Appearance(), np.random.default_rng(0))
    )


def exit_distance(origin, rays, radius):
    """Where rays from inside leave a sphere or, given two axes, a cylinder."""
    a, b, c = (rays**2).sum(-1), rays @ origin, origin @ origin - radius**2
    return (np.sqrt(b**2 - a * c) - b) / a


@pytest.mark.parametrize("lens", LENSES)
def test_depth_in_a_sphere(lens, rng):
    camera, origin = make_camera(lens, 96, 72), rng.uniform(-0.006, 0.006, 3)
    turn = Rotation.from_rotvec(rng.normal(size=3))
    depth = render(trimesh.creation.icosphere(6, 0.02), camera, origin, turn).depth
    expected = exit_distance(origin, camera.rays() @ turn.as_matrix().T, 0.02)
    np.testing.assert_allclose(depth, expected * camera.rays()[..., 2], atol=TOLERANCE, rtol=0)


@pytest.mark.parametrize("lens", LENSES)
def test_depth_in_a_tube(lens):
    camera, origin = make_camera(lens, 96, 72), np.array([0.002, -0.003, 0])
    turn = Rotation.from_euler("xyz", [10, -15, 40], degrees=True)
    depth = render(trimesh.creation.cylinder(0.008, 0.2, 1024), camera, origin, turn).depth
    rays = camera.rays() @ turn.as_matrix().T
    distance = np.minimum(exit_distance(origin[:2], rays[..., :2], 0.008), 0.1 / rays[..., 2])
    np.testing.assert_allclose(depth, distance * camera.rays()[..., 2], atol=TOLERANCE, rtol=0)


def test_an_open_end_is_infinitely_deep_and_dark():
    tube = trimesh.creation.cylinder(0.008, 0.08, 64)
    tube.update_faces(np.abs(tube.face_normals[:, 2]) < 0.5)
    view = render(tube, make_camera())
    assert view.depth[116, 163] == np.inf
    assert view.rgb[116, 163].max() < 30


def test_poses_beside_an_open_tube_are_outside():
    tube = trimesh.creation.cylinder(0.008, 0.08, 64)
    tube.update_faces(np.abs(tube.face_normals[:, 2]) < 0.5)
    positions = np.array([[0, 0, 0], [7, 0, 0], [0, 0, -39], [8.5, 0, 0], [20, 0, 0], [900, 0, 0]])
    poses = Trajectory(np.zeros(6), positions / 1000, np.tile([0, 0, 0, 1.0], (6, 1)))
    assert Renderer(Airway(tube)).outside(poses).tolist() == [False] * 3 + [True] * 3


def test_winding_does_not_change_the_picture():
    ball = trimesh.creation.icosphere(4, 0.02)
    inverted = trimesh.Trimesh(ball.vertices, ball.faces[:, ::-1])
    pictures = [render(mesh, make_camera()).rgb.astype(int) for mesh in (ball, inverted)]
    assert np.abs(pictures[0] - pictures[1]).max() <= 1


def test_light_follows_the_inverse_square_and_cosine_laws():
    plain = Appearance(
        Tissue(mottle=0, grain=0, vessels=0, bumps=0, gloss=0),
        Lamps(((0, 0, 0),), beam=0, softness=0, bounce=0),
        Sensor(brightness=0.3, gamma=1, shoulder=0, shadow_lift=0, glare=0, blur=0, noise=0),
    )
    corners = [[-1, -1, 0.02], [1, -1, 0.02], [0, 1, 0.02]]
    wall, camera = trimesh.Trimesh(corners, [[0, 1, 2]]), make_camera()
    red = render(wall, camera, appearance=plain).rgb[..., 0]
    np.testing.assert_allclose(red / red.max(), camera.rays()[..., 2] ** 3, atol=0.01)
    wet = replace(plain, tissue=replace(plain.tissue, gloss=3))
    assert render(wall, camera, appearance=wet).rgb[116, 163].min() == 255


def test_auto_exposure_hides_the_distance():
    near, far = (render(trimesh.creation.icosphere(4, r), make_camera()) for r in (0.008, 0.04))
    assert near.rgb.mean() == pytest.approx(far.rgb.mean(), rel=0.05)


def test_untextured_renders_are_grey_and_need_plain():
    wall = Airway(trimesh.creation.icosphere(3, 0.02))
    scope = Scope.equidistant(64, 64, FieldOfView(90), "round")
    at = np.array([0.01, 0, 0]), np.eye(3, dtype=np.float32)
    rgb = Renderer(wall).view(scope, *at, UNTEXTURED, np.random.default_rng(0)).rgb
    assert rgb.max() > 100
    assert (rgb == rgb[..., :1]).all()
    with pytest.raises(ValueError, match="needs plain"):
        Simulation(1, untextured=True)

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from factories import make_camera

from mde_core.geometry.trajectory import Trajectory
from mde_core.sim.airway import Airway, Tumour
from mde_core.sim.appearance import Appearance, Clutter, Lamps, Sensor
from mde_core.sim.instrument import Tube, random_tool
from mde_core.sim.renderer import Renderer
from mde_core.sim.scope import Scope
from mde_core.utils.arrays import length, normalized

CAMERA = make_camera("pinhole", 128, 96)
APPEARANCE = Appearance(
    lamps=Lamps(positions=((0.002, 0, 0),), bounce=0), sensor=Sensor(noise=0, glare=0)
)


@pytest.fixture(scope="module")
def render():
    """A ball 8 mm ahead, inside a sphere."""
    centre = np.array([0, 0, 0.008])
    ball = Tumour(trimesh.creation.icosphere(3, 0.002).apply_translation(centre), centre, 0.002)
    renderer = Renderer(Airway(trimesh.creation.icosphere(4, 0.025), tumours=[ball]))
    poses = Trajectory(np.zeros(1), np.zeros((1, 3)), np.array([[0, 0, 0, 1.0]]))

    def view(clutter, seed=0):
        appearance, rng = replace(APPEARANCE, clutter=clutter), np.random.default_rng(seed)
        return next(renderer.views(Scope(CAMERA, "round"), poses, appearance, rng))

    return view


@pytest.mark.parametrize(
    "part",
    [
        {"shadows": True},
        {"blood": 0.3},
        {"mucus": 0.3},
        {"bubbles": 12},
        {"scattering": 0.6},
        {"defocus": 0.07, "focus": 0.003},
        {"motion": 0.07},
        {"smear": 0.9},
        {"colour_cast": 0.15},
    ],
    ids=lambda part: next(iter(part)),
)
def test_clutter_changes_the_picture_and_not_the_depth(render, part):
    clean, view = render(Clutter()), render(Clutter(**part))
    assert np.abs(view.rgb.astype(int) - clean.rgb).max() > 8
    np.testing.assert_array_equal(view.depth, clean.depth)
    assert not view.rgb[np.isnan(view.depth)].any()


def test_a_shadow_falls_on_the_side_away_from_the_lamp(render):
    view = render(Clutter(shadows=True))
    row = round(CAMERA.cy)
    left, *_, right = np.flatnonzero(view.tumour[row])
    assert view.rgb[row, left - 4].max() < 5 < view.rgb[row, right + 4].min()


@pytest.mark.parametrize("seed", range(10))
def test_an_instrument_is_met_on_its_surface(seed):
    rng = np.random.default_rng(seed)
    rays = normalized(rng.normal((0, 0, 1), 0.4, (40000, 3)))
    for rod in random_tool(rng):
        distance = rod.distance(rays)
        points = (rays * distance[:, None])[np.isfinite(distance)]
        normal = rod.surface(points)[0]
        on_axis = points - rod.radius * normal - rod.start
        assert len(points) > 20
        assert length(np.cross(on_axis, rod.heading)).max() < 1e-6
        assert ((normal * points).sum(axis=1) <= 1e-9).all()
        assert np.abs(on_axis @ rod.heading - rod.reach / 2).max() <= rod.reach / 2 + 1e-9


@pytest.mark.parametrize("seed", range(5))
def test_a_tube_is_met_from_inside_and_is_open_ahead(seed):
    rng = np.random.default_rng(seed)
    tube = Tube.random(normalized(np.array([0.1, 0, 1])), rng)
    rays = normalized(rng.normal((0, 0, 1), 0.4, (4000, 3)))
    distance = tube.distance(rays)
    points = (rays * distance[:, None])[np.isfinite(distance)]
    np.testing.assert_allclose(
        length(np.cross(points - tube.axis, tube.heading)), tube.radius, 1e-4
    )
    assert ((tube.surface(points)[0] * points).sum(axis=1) < 0).all()
    assert tube.distance(tube.heading[None]) == np.inf


def test_an_instrument_has_its_own_depth_and_label(render):
    clean, view = render(Clutter()), render(Clutter(instrument=True))
    assert 0.01 < view.instrument.mean() < 0.4
    np.testing.assert_array_equal(view.instrument, view.depth < clean.depth)
    assert not (view.depth > clean.depth).any()
    assert clean.instrument is None


def test_an_opening_is_dark_and_beyond_range(render):
    view = render(Clutter(opening=True))
    beyond = view.depth > 0.1
    assert beyond.any()
    assert np.median(view.rgb[beyond]) < 0.2 * np.median(view.rgb[view.depth < 0.1])

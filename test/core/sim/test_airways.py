import numpy as np
import pytest

from mde_core.sim.renderer import Renderer
from mde_core.sim.trajectory import fly_through, scatter
from mde_core.sim.tree import procedural_surface
from mde_core.sim.variation import procedural_airway
from mde_core.utils.arrays import length


@pytest.fixture(scope="module")
def patient():
    return procedural_airway(np.random.default_rng(11))


@pytest.mark.slow
def test_a_procedural_tree_has_an_adult_trachea_with_a_flat_back():
    wall = procedural_surface(np.random.default_rng(3))
    ring = wall.vertices[np.abs(wall.vertices[:, 2] + 0.04) < 0.0003]
    assert 0.013 < np.ptp(ring[:, 0]) < 0.024
    near_back, near_front = (
        ring[:, 1] > ring[:, 1].max() - 0.001,
        ring[:, 1] < ring[:, 1].min() + 0.001,
    )
    assert np.ptp(ring[near_back, 0]) > 1.1 * np.ptp(ring[near_front, 0])


def test_a_seed_gives_one_patient(patient):
    again = procedural_airway(np.random.default_rng(11))
    np.testing.assert_array_equal(again.surface.vertices, patient.surface.vertices)


def test_routes_start_at_the_top_of_the_trachea(patient):
    assert len(patient.routes) > 8
    assert all(route[0, 2] > patient.wall.bounds[1, 2] - 0.025 for route in patient.routes)


@pytest.mark.slow
@pytest.mark.parametrize("travel", [fly_through, scatter])
def test_cameras_stay_in_the_lumen(patient, travel, rng):
    poses = travel(patient, 900, rng)
    assert len(poses) == 900
    assert not Renderer(patient).outside(poses).any()
    assert patient.clearance(poses.positions).min() > 0.001


def test_a_fly_through_has_no_jumps(patient, rng):
    poses = fly_through(patient, 900, rng)
    assert length(np.diff(poses.positions, axis=0)).max() < 0.0015
    assert np.abs((poses.quaternions[1:] * poses.quaternions[:-1]).sum(axis=1)).min() > 0.998

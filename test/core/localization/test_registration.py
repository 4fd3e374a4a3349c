from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mde_core.geometry.pose import distance
from mde_core.localization.hypotheses import Hypotheses
from mde_core.localization.observation import observe
from mde_core.localization.polar import polar_image
from mde_core.localization.prior import HIGHEST_COST, MotionPrior
from mde_core.localization.registration import difference, moved, register_frame
from mde_core.utils.arrays import length, normalized
from mde_core.utils.units import MM
from mde_core.view.recognition import Recognition


def random_poses(rng, count=50):
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = Rotation.from_quat(rng.normal(size=(count, 4))).as_matrix()
    poses[:, :3, 3] = rng.normal(size=(count, 3))
    return poses


def test_difference_undoes_moved_about_the_fixed_axes(rng):
    poses, changes = random_poses(rng), rng.uniform(-1.5, 1.5, size=(50, 6))
    after = moved(poses, changes)
    turns = Rotation.from_rotvec(changes[:, 3:]).as_matrix()
    assert np.allclose(after[:, :3, :3], turns @ poses[:, :3, :3])
    assert np.allclose(difference(after, poses), changes)
    assert np.allclose(difference(poses, poses), 0)


@pytest.mark.parametrize("seconds", [0.0, 0.03, 1.0, 600.0])
def test_prediction_keeps_covariances_positive_and_never_gains_certainty(rng, seconds):
    bank = Hypotheses.at(random_poses(rng))
    later = bank.predicted(seconds).covariances
    assert np.linalg.eigvalsh(later).min() > 0
    assert np.linalg.eigvalsh((later - bank.covariances)[:, :6, :6]).min() > -1e-12


@pytest.mark.slow
@pytest.mark.parametrize("factor", [0.5, 1.0, 1.7])
def test_exact_depth_gives_the_pose_and_the_scale(patient, rng, factor):
    truth = patient.poses[patient.carina - 10]
    change = normalized(rng.normal(size=(2, 3))) * [[3 * MM], [0.25]]
    start = moved(truth[None], change.reshape(1, 6))[0]
    pose, found = register_frame(patient.caster, patient.exact_frame(truth, factor), start)
    assert distance(pose, truth) < 0.1 * MM
    assert length(difference(pose[None], truth[None])[0, 3:]) < np.radians(0.5)
    assert found == pytest.approx(factor, rel=0.02)


@pytest.mark.slow
def test_a_tumour_that_the_ct_lacks_moves_neither_pose_nor_scale(patient):
    truth = patient.poses[patient.carina - 10]
    frame = patient.exact_frame(truth)
    frame.view_depth[14:36, 4:22] = 5 * MM
    pose, factor = register_frame(patient.caster, frame, truth)
    assert distance(pose, truth) < 0.5 * MM
    assert factor == pytest.approx(1, rel=0.03)


@pytest.mark.slow
def test_an_instrument_is_left_out(patient):
    frame = patient.frame(patient.carina)
    tool = np.zeros(frame.view_depth.shape, bool)
    tool[28:, 18:30] = True
    clear = replace(frame, recognition=Recognition(tool.astype(np.float32), {}, 0.0))
    hidden = replace(clear, view_depth=np.where(tool, np.float32(1 * MM), frame.view_depth))
    assert np.array_equal(observe(hidden).log_range, observe(clear).log_range)
    assert np.array_equal(polar_image(hidden), polar_image(clear))


@pytest.mark.slow
def test_an_open_lumen_is_no_wall(patient):
    frame = patient.exact_frame(patient.poses[patient.carina + 20])
    frame.view_depth[20:28, 20:28] = 1.5 * frame.max_depth
    assert np.exp(observe(frame).log_range).max() < 1.2 * frame.max_depth


@pytest.mark.slow
def test_the_next_branch_is_as_far_as_the_way_round_the_fork(patient):
    tree, pose = patient.ct.tree, patient.poses[patient.carina + 25]
    here = tree.nearest(pose[None, :3, 3])[0]
    apart = length(tree.points - pose[:3, 3])
    main_bronchus = tree.path_to(here)[patient.carina]
    across = np.argmin(
        np.where(tree.below(main_bronchus), np.inf, abs(tree.distances - tree.distances[here]))
    )
    back = min(tree.path_to(here), key=lambda node: abs(apart[node] - apart[across]))
    costs = MotionPrior(tree, pose, 0.5).node_costs
    assert costs[here] < 0.1 < costs[back] < costs[across] <= HIGHEST_COST

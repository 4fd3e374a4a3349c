from dataclasses import replace

import numpy as np
import pytest
from robots import link, moving_links, rigid, static_links, tip_in_patient

from mde_core import MdeError
from mde_core.geometry.pose_buffer import HandEye, PoseBuffer
from mde_core.geometry.transform_tree import TransformTree

LINKS = moving_links(2)


def tree_of(moving=LINKS, pose_frame="tip", world_frame="patient", hand_eye=None):
    tree = TransformTree(pose_frame, world_frame, hand_eye or HandEye())
    for each in static_links():
        tree.insert(each, is_static=True)
    for each in moving:
        tree.insert(each)
    return tree


@pytest.mark.parametrize("seed", range(8))
def test_any_two_frames_of_any_tree_give_the_pose_between_them(seed):
    rng = np.random.default_rng(seed)
    in_root = [rigid(rng.normal(size=3), rng.normal(size=3)) for _ in range(9)]
    parents = {child: rng.integers(child) for child in range(1, 9)}
    tracked, world = rng.choice(9, 2, replace=False)
    tree = TransformTree(f"f{tracked}", f"/f{world}", HandEye())
    for child in rng.permutation(list(parents)):
        step = np.linalg.inv(in_root[parents[child]]) @ in_root[child]
        is_static = child not in (tracked, world) and rng.random() < 0.5
        tree.insert(link((f"/f{parents[child]}", f"f{child}"), 5, step), is_static)
    found = tree.at(5)
    np.testing.assert_allclose(
        found.pose, np.linalg.inv(in_root[world]) @ in_root[tracked], 0, 1e-9
    )
    assert found.parent_frame == f"f{world}"


def test_links_at_different_rates_are_interpolated_delayed_and_carried_to_the_camera():
    hand_eye = HandEye.parse("0.01 0 0 0 0.6 0 0.8", 120)
    tree = tree_of(hand_eye=hand_eye)
    for stamp in (0.133, 1.0, 1.777, 2.15):
        expected = tip_in_patient(stamp - 0.12) @ hand_eye.matrix
        np.testing.assert_allclose(tree.at(stamp).pose, expected, atol=1e-9)
    assert tree_of(world_frame="").at(1).parent_frame == "room"


def test_a_stale_link_gives_no_pose_and_is_named_unless_it_lies_outside_the_chain():
    links = [each for each in LINKS if each.child_frame != "wrist" or not 0.5 < each.seconds < 1.5]
    tree = tree_of(links)
    assert [tree.at(stamp).pose is None for stamp in (0.4, 1.0, 1.6)] == [False, True, False]
    assert "from arm to wrist is stale" in tree.at(1.0).missing
    assert "another clock" in tree.at(1e9).missing
    assert tree_of(links, "arm").at(1.0).pose is not None


def test_a_constant_that_is_sent_once_a_second_holds_until_it_stops():
    def with_lens(*shifts):
        lens = [
            link(("tip", "lens"), t - 3, rigid((x, 0, 0), (0, 0, 0))) for t, x in enumerate(shifts)
        ]
        return tree_of([*lens, *LINKS], "lens")

    expected = tip_in_patient(0.7) @ rigid((0.01, 0, 0), (0, 0, 0))
    np.testing.assert_allclose(with_lens(*[0.01] * 4).at(0.7).pose, expected, atol=1e-9)
    assert with_lens(*[0.01] * 3).at(1.1).pose is None
    assert with_lens(0.01, 0.01, 0.01, 0.02).at(0.7).pose is None


def test_a_dropout_or_a_malformed_link_changes_nothing():
    last = LINKS[-1]
    wrong = [
        replace(last, quaternion=(0, 0, 0, 0), parent_frame="other"),
        replace(last, position=(np.nan, 0, 0)),
        replace(last, parent_frame=""),
        replace(last, parent_frame=last.child_frame),
    ]
    np.testing.assert_allclose(tree_of(LINKS + wrong).at(2).pose, tip_in_patient(2), atol=1e-9)


def test_a_frame_that_gets_another_parent_follows_it():
    tree = tree_of(world_frame="")
    assert tree.at(2).parent_frame == "room"
    tree.insert(link(("tracker", "tip"), 2, np.eye(4)))
    assert (tree.at(2).parent_frame, tree.at(2).pose.tolist()) == ("tracker", np.eye(4).tolist())


@pytest.mark.parametrize(
    ("frames", "extra", "problem"),
    [
        (("tool", "patient"), None, "no frame tool; its frames are arm, base, patient, room, tip"),
        (("tip", "map"), ("map", "odom"), "wrist, and the tree of map has map, odom"),
        (("tip", "wrist"), None, "no link between tip and wrist moves"),
        (("tip", ""), ("tip", "room"), "form a loop"),
    ],
)
def test_frames_that_give_no_pose_are_explained(frames, extra, problem):
    tree = tree_of([*LINKS, link(extra, 2, np.eye(4))] if extra else LINKS, *frames)
    assert problem in tree.problem()
    assert (tree.at(1).pose, tree.at(1).missing) == (None, tree.problem())


def test_one_frame_is_not_both():
    with pytest.raises(MdeError, match="both tip"):
        TransformTree("/tip", "tip", HandEye())


def test_a_topic_that_mixes_tools_says_so():
    buffer = PoseBuffer(HandEye())
    for step in range(20):
        buffer.insert(link(("tracker", f"tool{step % 2}"), step / 40, np.eye(4)))
    assert "a topic of its own" in buffer.at(19 / 40).missing
    assert buffer.at(19 / 40).pose is None  # It might be either tool's.

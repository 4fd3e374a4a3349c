import bags
import numpy as np
import pytest
from robots import link, moving_links, pose_message, static_links, tf_message, tip_in_patient

from mde_core import MdeError
from mde_core.geometry.pose_buffer import HandEye
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.trajectories.hand_eye_file import read_hand_eye

TIMES = np.arange(0.05, 2.5, 0.15)
LINKS = moving_links(2.8)
PICTURE = bags.picture(0)
FRAMES = {"poses": "/tf", "pose_frame": "tip", "world_frame": "patient"}


def at(seconds):
    return bags.START + round(seconds * 1e9)


def one_pass(links=LINKS, begins=0.0, lag=0.0, topic="/tf"):
    entries = [(bags.IMAGES, bags.image(at(t), PICTURE), at(begins + t)) for t in TIMES]
    return entries + [(topic, tf_message(each), at(begins + each.seconds + lag)) for each in links]


def statics(logged=-1.0, topic="/tf_static"):
    """Each comes from a publisher of its own, and has the stamp 0."""
    return [(topic, tf_message(each, start=0), at(logged)) for each in static_links()]


@pytest.fixture
def tracked(tmp_path):
    def read(entries, storage="mcap", **options):
        bag = bags.write_bag(tmp_path / "bag", entries, storage)
        return [frame.tracking for frame in open_input(bag, ReaderOptions(**FRAMES | options))]

    return read


def assert_follows_the_robot(found, times=TIMES):
    expected = [tip_in_patient(seconds) for seconds in times]
    np.testing.assert_allclose([each.pose for each in found], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("lag", "static_logged", "storage"), [(0, -1, "mcap"), (0.4, 9, "sqlite3"), (-0.3, 0, "mcap")]
)
def test_it_does_not_matter_when_the_links_were_logged(tracked, lag, static_logged, storage):
    assert_follows_the_robot(tracked(one_pass(lag=lag) + statics(static_logged), storage))


@pytest.mark.parametrize("lag", [0, 0.1])
def test_each_pass_of_a_looping_bag_has_its_own_poses(tracked, lag):
    """In the first pass, the wrist stands still."""
    still = [link(e.frames, e.seconds, np.eye(4)) if "wrist" in e.frames else e for e in LINKS]
    found = tracked(statics() + one_pass(still, lag=lag) + one_pass(begins=2.9, lag=lag))
    first, second = found[: len(TIMES)], found[len(TIMES) :]
    assert all(each.pose is not None for each in first)
    assert not np.allclose(first[-1].pose, second[-1].pose, atol=1e-3)
    assert_follows_the_robot(second)


def test_a_link_that_stops_costs_only_its_own_frames(tracked):
    links = [each for each in LINKS if each.child_frame != "wrist" or each.seconds < 1]
    found = tracked(statics() + one_pass(links) + one_pass(begins=2.9))
    assert_follows_the_robot(found[:7], TIMES[:7])
    assert all("arm to wrist is stale" in each.missing for each in found[7 : len(TIMES)])
    assert_follows_the_robot(found[len(TIMES) :])


def test_a_robots_own_tf_topics_can_be_named(tracked):
    entries = one_pass(topic="/robot/tf") + statics(topic="/robot/tf_static")
    assert_follows_the_robot(tracked(entries, poses="/robot/tf"))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"pose_frame": "tool"}, "no frame tool; its frames are arm, base, patient, room, tip"),
        ({"pose_frame": ""}, "name the scope's with --pose-frame"),
        ({"poses": "/other"}, "no TF messages on /other. The choices: /tf"),
    ],
)
def test_a_bag_that_can_give_no_poses_is_refused(tracked, options, problem):
    with pytest.raises(MdeError, match=problem):
        tracked(statics() + one_pass(LINKS[:9]), **options)


@pytest.mark.parametrize("kind", ["Odometry", "PoseWithCovarianceStamped", "TransformStamped"])
def test_each_type_of_pose_is_read(tracked, kind):
    poses = (link(("patient", "tip"), t, tip_in_patient(t)) for t in TIMES)
    entries = one_pass([]) + [("/tip", pose_message(kind, pose)) for pose in poses]
    assert_follows_the_robot(tracked(entries, poses="/tip", pose_frame=""))


@pytest.mark.parametrize("transform", ["0 0 0.01 0 0.6 0 0.8", "[0, 0, 1e-2, 0, 0.6, 0, 0.8]"])
def test_a_hand_eye_file_gives_both_values_and_a_given_delay_wins(tmp_path, transform):
    (file := tmp_path / "scope.yaml").write_text(f"hand_eye: {transform}\nvideo_delay_ms: 80\nx: 1")
    assert read_hand_eye(str(file)) == HandEye((0, 0, 0.01), (0, 0.6, 0, 0.8), 0.08)
    assert read_hand_eye(str(file), 0).delay == 0


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("video_delay_ms: 80", "expected a line `hand_eye"),
        ("hand_eye: 0 0 0 0 0 0 1\nvideo_delay: 80", "expected a line `video_delay_ms"),
        ("hand_eye: 0 0 0 0 0 0 1\nvideo_delay_ms: soon", "must be a number"),
        ("hand_eye: 0 0 10 0 0 0 1\nvideo_delay_ms: 0", "scope.yaml: .* in metres"),
    ],
)
def test_a_faulty_hand_eye_file_is_refused(tmp_path, text, problem):
    (file := tmp_path / "scope.yaml").write_text(text)
    with pytest.raises(MdeError, match=problem):
        read_hand_eye(str(file))

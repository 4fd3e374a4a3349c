import threading
from unittest.mock import Mock

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from ros_rig import image_message, values_of
from std_msgs.msg import Header

from mde_core import Localization, MdeError
from mde_core.geometry.pose import pose_matrix
from mde_core.io.sources.factory import open_input
from mde_core.io.trajectories.poses import read_poses
from mde_core.pipeline.pipeline import FrameResult
from mde_ros.localization_outputs import TOPICS, ct_in_camera
from mde_ros.localization_worker import LocalizationWorker
from mde_ros.messages import seconds_of
from mde_ros.tf_message import decode_transforms, tf_message_type

pytestmark = pytest.mark.slow
POSE, STATUS, PATH, AIRWAY, VIEW = TOPICS


def matrix_of(position, turn):
    return pose_matrix([position.x, position.y, position.z], [turn.x, turn.y, turn.z, turn.w])


class Session:
    """A node with the examination's CT, and a camera that sends one frame at a time."""

    def __init__(self, rig, start_node, folder):
        from examinations import CT

        self.rig, self.frames = rig, [item.rgb for item in open_input(folder)]
        self.node = start_node(ct=str(folder / CT), camera_file=str(folder / "camera.yaml"))
        rig.start_camera()

    def listen(self, *topics):
        """Return once each topic's publisher is matched, so that no message is missed."""
        for topic in topics:
            kind, qos = (TOPICS | {"depth/status": TOPICS[STATUS]})[topic]
            self.subscribe(kind, topic, qos if topic == AIRWAY else 100)

    def subscribe(self, kind, topic, qos=100, raw=False):
        heard = self.rig.create_subscription(
            kind, topic, self.rig.heard[topic].append, qos, raw=raw
        )
        (sender,) = (each for each in self.node.publishers if each.topic_name == heard.topic_name)
        self.rig.until(lambda: sender.get_subscription_count() and heard.get_publisher_count())

    def send(self, number, seconds=None, until=STATUS):
        nanoseconds = round((100 + (number / 30 if seconds is None else seconds)) * 1e9)
        stamp = Time(sec=nanoseconds // 10**9, nanosec=nanoseconds % 10**9)
        header = Header(stamp=stamp, frame_id="scope")
        self.rig.replay(image_message(header, self.frames[number]))
        return self.reply(until, header) if until else header

    def reply(self, topic, header):
        return self.rig.until(lambda: self.rig.reply(topic, header))


@pytest.fixture
def scripted(monkeypatch, _renderer):
    """A localizer that always tracks, and that a test can hold up or break."""

    class Scripted:
        entered, may_answer, error, fits = threading.Semaphore(0), threading.Event(), None, True

        def reset(self):
            pass

        def __call__(self, frame, seconds, tracking):
            self.entered.release()
            assert self.may_answer.wait(60)
            if self.error:
                raise self.error
            if not self.fits:
                return Localization("lost", note="wrong", ct_fits=False, seconds=seconds)
            pose = pose_matrix([0, 0, seconds], [0, 0, 0, 1])
            return Localization("tracking", pose, np.eye(6), "trachea", 1.0, 0.1, seconds=seconds)

        def scale_of(self, frame, seconds, recent):
            return None

    made = Scripted()
    made.may_answer.set()
    monkeypatch.setattr("mde_core.localization.localizer.Localizer", lambda ct: made)
    yield made
    made.may_answer.set()


def test_the_node_follows_the_scope_and_scales_the_depth(rig, start_node, examination):
    session = Session(rig, start_node, examination)
    session.listen(POSE, STATUS, PATH, AIRWAY, "depth/status")
    statuses = [session.send(number) for number in range(len(session.frames))]
    tracked = [each.header for each in statuses if values_of(each)["state"] == "tracking"]
    assert len(tracked) > len(statuses) / 4
    poses = [session.reply(POSE, header) for header in tracked]
    assert rig.heard[POSE] == poses
    assert rig.heard[STATUS] == statuses
    truth = read_poses(examination / "poses.txt")
    errors = [
        matrix_of(each.pose.pose.position, each.pose.pose.orientation)
        - truth[round((seconds_of(each) - 100) * 30)].matrix
        for each in poses
    ]
    assert np.median(np.abs(errors)[:, :3, 3].max(axis=1)) < 0.002
    assert np.median(np.abs(errors)[:, :3, :3].max(axis=(1, 2))) < 0.2
    assert poses[0].header.frame_id == "ct"
    assert 0 < poses[0].pose.covariance[0] < 0.005**2

    depths = [values_of(session.reply("depth/status", each.header)) for each in statuses]
    assert (depths[0]["scale_source"], depths[0]["scale"]) == ("model", "1.0")
    assert sum(each["scale_source"] == "ct" for each in depths) > len(tracked) / 2
    assert rig.until(lambda: [path for path in rig.heard[PATH] if len(path.poses) > 1])
    markers = rig.until(lambda: rig.heard[AIRWAY])[0].markers
    assert {"trachea", "left_lower"} <= {each.text for each in markers}
    assert 0.045 < max(point.z for each in markers for point in each.points) < 0.06
    assert values_of(rig.diagnosis())["scale_source"] == "ct"


def test_depth_never_waits_and_no_stale_pose_is_sent(rig, start_node, examination, scripted):
    session = Session(rig, start_node, examination)
    session.send(0, until=None)
    rig.until(lambda: scripted.entered.acquire(blocking=False))  # With no subscriber.
    rig.until(lambda: values_of(rig.diagnosis()).get("localization") == "tracking")

    session.listen(POSE, STATUS, PATH, VIEW, "depth/status")
    scripted.may_answer.clear()
    stale = session.send(1, 0.1, "depth/status").header
    rig.until(lambda: scripted.entered.acquire(blocking=False))
    overtaken, newest = (session.send(2, at, "depth/status").header for at in (0.8, 0.9))
    status = values_of(session.reply(STATUS, overtaken))
    assert (status["state"], status["localized"]) == ("lost", "false")
    scripted.may_answer.set()
    assert values_of(session.reply(STATUS, stale))["state"] == "lost"
    assert session.reply(POSE, newest)
    assert (rig.reply(POSE, stale), rig.reply(POSE, overtaken)) == (None, None)
    assert session.reply(VIEW, newest).encoding == "rgb8"
    assert len(session.reply(PATH, newest).poses) == 2
    assert len(session.send(0, -50, PATH).poses) == 1  # The clock has restarted.

    scripted.error = ValueError("singular")
    assert "singular" in session.send(1, -49.9).status[0].message
    assert rig.diagnosis("localization failed")
    scripted.error, scripted.fits = None, False
    assert values_of(session.send(2, -49.8))["ct_fits"] == "false"
    assert rig.diagnosis("the CT does not fit")


def test_localization_gives_way_for_a_while_once_depth_skips_a_frame():
    outputs = Mock()
    worker = LocalizationWorker(Mock(epoch=1, deferred=lambda: Localization("searching")), outputs)
    localized = threading.Semaphore(0)
    outputs.publish.side_effect = lambda *_: localized.release()

    def frames_left_out(second):
        outputs.publish_status.reset_mock()
        for number in range(30):
            left_out = outputs.publish_status.call_count
            header = Header(stamp=Time(sec=second, nanosec=number * 33_333_333))
            worker.submit(header, FrameResult("answered", Mock()))
            assert outputs.publish_status.call_count > left_out or localized.acquire(timeout=60)
        return outputs.publish_status.call_count

    assert frames_left_out(0) == 0
    worker.submit(Header(stamp=Time(sec=1)), FrameResult("skipped"))
    assert 11 <= frames_left_out(1) <= 13
    assert frames_left_out(12) == 0
    worker.close()


def test_the_ct_is_a_child_of_the_optical_frame():
    pose = pose_matrix([0.01, -0.2, 0.3], [0.5, -0.5, 0.5, 0.5])
    ct = ct_in_camera("scope", pose)
    assert ct.frames == ("scope", "ct")
    np.testing.assert_allclose(ct.matrix @ pose, np.eye(4), atol=1e-12)


@pytest.mark.usefixtures("_tf2_msgs")
def test_the_transform_goes_on_tf_while_tracking(rig, start_node, examination, scripted):
    session = Session(rig, start_node, examination)
    session.listen(STATUS)
    session.subscribe(tf_message_type(), "/tf", raw=True)
    scripted.fits = False
    session.send(0)
    scripted.fits = True
    status = session.send(3)
    ((first,),) = map(decode_transforms, rig.until(lambda: rig.heard["/tf"]))
    assert (first.seconds, *first.frames) == (seconds_of(status), "scope", "ct")
    assert first.position[2] == pytest.approx(-0.1)


@pytest.mark.usefixtures("_renderer")
def test_a_ct_that_cannot_be_used_stops_the_start(start_node, tmp_path):
    (tmp_path / "ct.nii.gz").write_text("no volume")
    with pytest.raises(MdeError, match=r"could not start: .*ct\.nii\.gz"):
        start_node(ct=str(tmp_path / "ct.nii.gz"))


def test_scale_from_the_ct_needs_one(start_node):
    with pytest.raises(MdeError, match="needs the parameter ct"):
        start_node(scale_source="ct")

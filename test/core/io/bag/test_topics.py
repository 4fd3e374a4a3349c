import bags
import numpy as np
import pytest
import yaml
from bags import CAMERA, IMAGES, INFO, MS, START, TRUTH, session, stamp_at, write_bag
from factories import make_camera

from mde_core import Camera, MdeError
from mde_core.io.messages.topics import is_rectified
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.utils.files.images import encode_image

RGB, DEPTH = bags.image(START, bags.picture(0)), bags.image(START, bags.true_depth(0))
JPEG = bags.compressed(START, encode_image(bags.picture(0), ".jpg"))
MILLIMETRES = bags.image(START, np.full((72, 96), 10, np.uint16))
CALIBRATION, POSE = bags.info(START), bags.pose(START, 0.0)
STATUS = bags.make("diagnostic_msgs/DiagnosticArray", bags.header(START), [])
NODE = {"depth": DEPTH, "rect/depth": DEPTH, "rect/image": RGB, "depth/preview": RGB}
NODE |= {"depth/status": STATUS, "rect/camera_info": CALIBRATION}


@pytest.fixture
def opened(tmp_path):
    def open_(entries, **options):
        entries = entries.items() if isinstance(entries, dict) else entries
        return open_input(
            write_bag(tmp_path / "bag", entries), ReaderOptions(truth=True, **options)
        )

    return open_


def test_each_role_is_found_among_a_nodes_outputs(opened):
    ours = {f"/robot/{name}": message for name, message in NODE.items()}
    others = {f"{IMAGES}/compressed": JPEG, INFO: CALIBRATION, "/ct/z": DEPTH, "/tip": POSE}
    assert opened({IMAGES: RGB} | others | ours, recorded=True).topics == {
        "image": IMAGES,
        "info": INFO,
        "truth": "/ct/z",
        "pose": "/tip",
        "recorded": "/robot/depth",
    }


@pytest.mark.parametrize(
    ("depths", "truth"),
    [
        ({"/endoscope/depth": DEPTH}, None),
        ({"/net/predicted_depth": DEPTH}, None),
        ({"/scope/depth/image_raw": DEPTH}, "/scope/depth/image_raw"),
        ({"/camera/depth": MILLIMETRES}, "/camera/depth"),
        ({"/other/depth": DEPTH, "/ground_truth/depth": DEPTH}, "/ground_truth/depth"),
    ],
)
def test_a_models_output_is_never_the_truth(opened, depths, truth):
    assert opened({IMAGES: RGB} | depths).topics.get("truth") == truth


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"/room/image": JPEG}, r"/room/image \(1\), /scope/image_raw \(1\).*--image-topic"),
        ({"/a/info": CALIBRATION, "/b/info": CALIBRATION}, "/a/info.*/b/info.*--info-topic"),
        ({"/a/gt": DEPTH, "/b/gt": DEPTH}, "/a/gt.*/b/gt.*--truth-topic"),
        *(
            ({name: DEPTH}, "or a depth node's output")
            for name in ("/scope/depth", "/other/output", "/sim/endoscope/depth")
        ),
    ],
)
def test_when_unsure_it_lists_the_choices(opened, more, message):
    with pytest.raises(MdeError, match=message):
        opened({IMAGES: RGB} | more)


def test_a_choice_is_taken_as_typed_and_another_cameras_calibration_is_not(opened):
    topics = {"/room/image": RGB, "/room/camera_info": CALIBRATION, f"{IMAGES}/compressed": JPEG}
    source = opened(topics, image_topic="scope/image_raw")
    assert (source.topics, source.calibrated) == ({"image": f"{IMAGES}/compressed"}, False)


def test_a_bag_with_no_images_lists_what_it_holds(opened):
    with pytest.raises(MdeError, match=r"no image topic.*/robot/odd \(lab/msg/Odd, 1 .*/tip"):
        opened({"/tip": POSE})


def test_several_poses_stop_nothing(opened):
    source = opened({IMAGES: RGB, "/a": POSE, "/b": POSE})
    assert "--pose-topic" in source.problems()[0]


def test_truth_through_another_lens_is_refused(opened):
    other = bags.info(START, make_camera("pinhole", 96, 72))
    with pytest.raises(MdeError, match="another calibration"):
        opened({IMAGES: RGB, INFO: CALIBRATION, TRUTH: DEPTH, "/sim/camera_info": other})


def test_a_node_may_have_had_its_own_calibration(opened):
    own = bags.info(START, make_camera("pinhole", 96, 72))
    node = {"/endoscope/depth": DEPTH, "/endoscope/depth/camera_info": own}
    (frame,) = opened({IMAGES: RGB, INFO: CALIBRATION} | node, recorded=True)
    np.testing.assert_array_equal(frame.recorded, bags.true_depth(0))


def test_rectified_images_do_not_get_the_raw_ones_distortion(opened):
    with pytest.raises(MdeError, match="are rectified"):
        opened({"/scope/image_rect": RGB, INFO: CALIBRATION})


@pytest.mark.parametrize("topic", ["image_rect", "image_rect_color/compressed", "rect/image"])
def test_rectified_images_get_the_projection_matrix(opened, tmp_path, topic):
    pinhole = Camera(96, 72, 41.0, 42.0, 47.0, 35.0)
    info, p = bags.info(stamp_at(0)), np.column_stack([pinhole.matrix, (-4.0, 0, 0)]).ravel()
    info.p[:] = p
    entries = [(f"/scope/{topic}", JPEG if "compressed" in topic else RGB), (INFO, info)]
    assert [frame.calibration for frame in opened(entries)] == [pinhole]

    CAMERA.to_yaml(file := tmp_path / "camera.yaml")
    fields = yaml.safe_load(file.read_text())
    file.write_text(yaml.safe_dump(fields | {"projection_matrix": {"data": p.tolist()}}))
    (frame,) = open_input(write_bag(tmp_path / "other", entries), ReaderOptions(file))
    assert frame.calibration == pinhole


@pytest.mark.parametrize(
    "topic", ["/image_rect_rig/image_raw", "/direct/image", "/corrected", "/image_non_rect"]
)
def test_other_names_are_raw(topic):
    assert not is_rectified(topic)


@pytest.mark.parametrize("order", [[0, 1, 10**6, 3, 4, 5], [0, 1, 2, 3, 4, 5] * 2])
def test_a_wild_stamp_or_a_loop_loses_no_later_pose(opened, tmp_path, order):
    (log := tmp_path / "poses.txt").write_text(
        "".join(f"{stamp_at(n) / 1e9:.6f} {n / 1000} 0 0 0 0 0 1\n" for n in range(-1, 8))
    )
    frames = [
        (IMAGES, bags.image(stamp_at(n), bags.picture(0)), stamp_at(place))
        for place, n in enumerate(order)
    ]
    poses = [frame.tracking.pose for frame in opened(frames, poses=str(log))]
    found = [None if pose is None else round(pose[0, 3] * 1000) for pose in poses]
    assert found == [n if n < 6 else None for n in order]


def test_each_frame_gets_the_calibration_in_force(opened):
    zoomed = make_camera("pinhole", 96, 72)
    infos = [
        (INFO, bags.info(stamp_at(1), calibrated=False)),
        (INFO, bags.info(stamp_at(2))),
        (INFO, bags.info(stamp_at(4), zoomed), stamp_at(4) + 9 * MS),
    ]
    source = opened(session(truth=None)[::2] + infos)
    assert [frame.calibration for frame in source] == [CAMERA] * 4 + [zoomed] * 2


def test_a_broken_frame_is_counted_and_keeps_its_number(opened):
    whole, cut = JPEG.data.tobytes(), JPEG.data[:900].tobytes()
    frames = [bags.compressed(stamp_at(n), data) for n, data in enumerate([whole, cut, whole])]
    source = opened([(IMAGES, frame) for frame in frames])
    assert [frame.name for frame in source] == ["000000", "000002"]
    assert source.problems() == ["1 unreadable frames are left out (000001: the JPEG is cut short)"]


def test_a_wild_stamp_leaves_the_other_frames_times(opened):
    stamps = [stamp_at(0), stamp_at(1), 0, stamp_at(3)]
    source = opened(
        [
            (IMAGES, bags.image(stamp, bags.picture(0)), stamp_at(n))
            for n, stamp in enumerate(stamps)
        ]
    )
    assert [frame.seconds for frame in source] == pytest.approx([0, 0.04, 0.04, 0.12])


def test_truth_on_another_clock_names_the_gap(opened):
    late = [(TRUTH, bags.image(stamp_at(n) + 15 * MS, bags.true_depth(n))) for n in range(6)]
    with pytest.raises(MdeError, match=r"15\.0 ms apart, and --tolerance is 10"):
        list(opened(session(truth=None) + late))


@pytest.mark.parametrize("topic", ["/rectified_left/image", "/image_undistorted", "/a/imageRect"])
def test_other_drivers_names_are_rectified(topic):
    assert is_rectified(topic)

import bags
import pytest
from factories import make_camera

from mde_core.io.messages.camera_info import CameraInfoMatcher, NoCalibration, read_calibration
from mde_core.utils.errors import CalibrationError

BEFORE, AFTER = make_camera(), make_camera("plumb_bob")


@pytest.fixture
def matcher():
    changed = CameraInfoMatcher("camera_info")
    changed.add(9.0, BEFORE)
    changed.add(9.04, AFTER)
    return changed


def test_a_frame_gets_the_calibration_with_its_stamp_or_else_the_latest(matcher):
    assert [matcher.match(stamp) for stamp in (9.0, 9.04, 9.5)] == [BEFORE, AFTER, AFTER]
    matcher.forget_stamps()
    assert matcher.match(9.0) == AFTER


@pytest.mark.parametrize(("stamp", "at_arrival"), [(9.02, None), (9.09, None), (9.5, BEFORE)])
def test_a_frame_amid_a_change_has_no_calibration(matcher, stamp, at_arrival):
    with pytest.raises(CalibrationError, match="changed as the frame arrived"):
        matcher.match(stamp, at_arrival)


def test_silence_and_zeros_are_no_fault_but_a_malformed_message_is():
    assert CameraInfoMatcher("/info").match(1.0) == NoCalibration("none came on /info")
    assert not read_calibration(bags.info(0, calibrated=False), "/info", False).is_fault
    malformed = bags.info(0)
    malformed.distortion_model = "unheard_of"
    assert read_calibration(malformed, "/info", False).is_fault

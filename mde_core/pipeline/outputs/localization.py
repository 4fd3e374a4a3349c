"""The localization topics' messages, live or into a bag, and the trajectory of a recording."""

from collections.abc import Sequence

import numpy as np

from mde_core.geometry.pose import StampedPose
from mde_core.geometry.trajectory import Trajectory
from mde_core.io.messages import fields
from mde_core.io.messages.fields import Fields, Header
from mde_core.io.messages.topics import CT_FRAME
from mde_core.pipeline.pipeline import FrameResult
from mde_core.view.localization import Localization


def localization_of(result: FrameResult, before: Localization | None) -> Localization:
    """Return a frame's localization. One that got no depth has no pose."""
    if result.frame and result.frame.localization:
        return result.frame.localization
    return without_pose(before, result.rejection or "")


def without_pose(before: Localization | None, note: str) -> Localization:
    """Return the state of a frame that the localizer did not answer, from the one before it."""
    if before is None:
        return Localization("searching", note=note)
    state = "lost" if before.state == "tracking" else before.state
    return Localization(
        state,
        note=note,
        ct_fits=before.ct_fits,
        tracker=before.tracker,
        tracker_note=before.tracker_note,
    )


def pose_message(found: Localization, header: Header) -> Fields:
    """Return the message on `localization/pose`, for a frame that is tracked."""
    assert found.pose is not None
    assert found.covariance is not None
    pose = StampedPose.from_matrix(found.seconds, found.pose, CT_FRAME)
    return fields.pose_with_covariance(pose, found.covariance, header)


def status_message(found: Localization, is_own: bool = True) -> Fields:
    """Return the message on `localization/status`. Unless `is_own`, `found` is a neighbour's."""
    values: dict[str, object] = {
        "state": found.state,
        "airway": found.airway,
        "ct_fits": str(found.ct_fits).lower(),
        "localized": str(is_own).lower(),
        "pose_source": found.pose_source,
        "tracker": found.tracker,
        "tracker_note": found.tracker_note,
    }
    is_sound = found.pose_source != "tracker" and found.tracker != "disagrees"
    level = fields.OK if found.state == "tracking" and is_sound else fields.WARN
    return fields.diagnostics("localization", level, found.note or found.state, values)


def trajectory_of(times: Sequence[float], track: Sequence[Localization]) -> Trajectory:
    """Return the poses in the CT, with a row of NaN for each frame that is not tracked."""
    rows = np.full((len(track), 7), np.nan)
    for row, found in zip(rows, track, strict=True):
        if found.pose is not None:
            pose = StampedPose.from_matrix(found.seconds, found.pose, CT_FRAME)
            row[:] = *pose.position, *pose.quaternion
    return Trajectory(np.array(times, float), rows[:, :3], rows[:, 3:], CT_FRAME)


def position_deviation(found: Localization) -> float:
    """Return the position's expected error in metres, as a root mean square, or NaN."""
    return np.nan if found.covariance is None else float(np.trace(found.covariance[:3, :3]) ** 0.5)

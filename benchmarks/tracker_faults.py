"""What a simulated tracker reports: noise, dropouts, another world frame, and faults."""

import numpy as np

from mde_core.geometry.pose import Tracking
from mde_core.localization.registration import moved
from mde_core.sim.trajectory import FRAME_RATE
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

NOISE = np.repeat([0.2 * MM, np.radians(0.3)], 3)
DROPOUT_RATE, DROPOUT_FRAMES = 0.008, 6
WORLD = moved(np.eye(4)[None], np.array([[0.3, -0.2, 0.5, 1.0, -2.0, 0.5]]))[0]
BUMP = np.array([6 * MM, -6 * MM, 6 * MM, 0.03, 0.0, 0.0])
MIRROR = np.diag([-1.0, 1, 1, 1])
DELAYS = {"100 ms late": 3, "400 ms late": 12}  # In frames.
SCALES = {"lengths 15% too long": 1.15, "lengths 40% too short": 0.6, "mm as metres": 1e3}
HAND_EYES = {
    "hand-eye tilted 12 degrees": (0, 0, 0, 0.21, 0, 0),
    "hand-eye rolled 90 degrees": (0, 0, 0, 0, 0, np.pi / 2),
    "hand-eye 15 mm off": (0, 0, -15 * MM, 0, 0, 0),
}
FAULTS = (
    "bumped",
    "pushed",
    "stuck",
    "stuck with noise",
    "another parent frame",
    "mirrored",
    *DELAYS,
    *SCALES,
    *HAND_EYES,
)


def reported(room: Array, fault: str, hidden: int) -> list[Tracking]:
    """Return what a tracker reports of N x 4 x 4 poses at 30 Hz, with noise and dropouts.

    A fault that is an event strikes at frame `hidden`, when the video cannot see it.
    """
    rng, count = np.random.default_rng(0), len(room)
    poses, later = room.copy(), np.arange(count) >= hidden
    if fault in ("bumped", "pushed"):
        share = ((np.arange(count) - hidden + 1) / (1 if fault == "bumped" else 30)).clip(0, 1)
        poses = moved(poses, np.outer(share, BUMP))
    elif fault.startswith("stuck"):
        poses[later] = poses[hidden]
    elif fault == "mirrored":
        poses = MIRROR @ poses @ MIRROR
    elif fault in DELAYS:
        poses = poses[(np.arange(count) - DELAYS[fault]).clip(0)]
    elif fault in SCALES:
        poses[:, :3, 3] *= SCALES[fault]
    elif fault in HAND_EYES:
        poses = poses @ moved(np.eye(4)[None], np.array([HAND_EYES[fault]]))
    noise = rng.normal(size=(count, 6)) * NOISE
    if fault == "stuck":
        noise[later] = 0
    poses = WORLD @ moved(poses, noise)
    is_moved = later & (fault == "another parent frame")
    poses[is_moved] = WORLD @ poses[is_moved]
    is_out = np.convolve(rng.random(count) < DROPOUT_RATE, np.ones(DROPOUT_FRAMES))[:count] > 0
    return [
        Tracking(
            i / FRAME_RATE, None if is_out[i] else poses[i], "table" if is_moved[i] else "room"
        )
        for i in range(count)
    ]

"""Tracks the scope through the CT's airways, and says when it cannot."""

from dataclasses import replace

import numpy as np

from mde_core.anatomy.ct import CtAirway
from mde_core.anatomy.raycast import Raycaster
from mde_core.localization.estimate import Localization
from mde_core.localization.hypotheses import Hypotheses
from mde_core.localization.library import ViewLibrary
from mde_core.localization.observation import observe
from mde_core.localization.registration import register
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame

KEPT, PROPOSED, VARIANTS = 12, 12, 4
EVIDENCE_RATE = 6.0
JUMP_COST, START_COST, MIRROR_COST = 25.0, 8.0, 8.0
MARGIN = 5.0
PATIENT_DEVIATION = 0.06


class Localizer:
    """Localizes the frames of one stream, in order, from each frame and those before it."""

    def __init__(self, ct: CtAirway) -> None:
        self._tree = ct.tree
        self._caster = Raycaster(ct.wall)
        self._library = ViewLibrary(self._caster, ct.tree)
        self.reset()

    def reset(self) -> None:
        """Forget the frames seen so far."""
        self._random = np.random.default_rng(0)
        self._bank = Hypotheses.at(np.zeros((0, 4, 4)), np.zeros(0))
        self._seconds: float | None = None
        self._sure: tuple[Array, float] | None = None

    def __call__(self, frame: DepthFrame, seconds: float) -> Localization:
        """Localize a frame whose depth has the model's own scale. `seconds` is on any clock."""
        elapsed = 1 / 30 if self._seconds is None else max(seconds - self._seconds, 0.0)
        self._seconds = seconds
        self._bank = bank = self._bank.predicted(elapsed)
        state = "lost" if self._sure else "searching"
        if frame.refusal or (seen := observe(frame)) is None:
            return Localization(state, note=frame.refusal or "too little wall", seconds=seconds)
        node_costs = np.where(self._tree.generations == 0, 0, START_COST)
        if self._sure:
            reach = 5 * MM + 30 * MM * (seconds - self._sure[1])
            away = length(self._tree.points - self._sure[0]) / reach
            node_costs = np.minimum(away**2 / 2 + 6, JUMP_COST)
        poses = self._library.propose(frame, node_costs / 4, PROPOSED, False)
        new = Hypotheses.at(poses, np.zeros(len(poses)))
        poses = register(self._caster, seen.thinned(2), poses, new.information, 3).poses
        new = Hypotheses.at(poses, node_costs[self._tree.nearest(poses[:, :3, 3])].astype(float))
        bank = bank + new
        fits = register(self._caster, seen, bank.poses, bank.information, 3)
        bank = bank.corrected(fits)
        costs = bank.costs + EVIDENCE_RATE * min(elapsed, 0.1) * (fits.costs + fits.prior_costs)
        self._bank = bank = replace(bank, costs=costs - costs.min()).merged()[:KEPT]
        rivals = ~bank.near(6 * MM, 0.6)[0]
        if (bank.costs[rivals] < MARGIN).any():
            return Localization(state, note="several places fit", seconds=seconds)
        self._sure = bank.positions[0], seconds
        return Localization(
            "tracking",
            bank.poses[0],
            bank.covariances[0, :6, :6],
            str(self._tree.names[self._tree.nearest(bank.positions[:1])[0]]),
            float(np.exp(bank.log_scales[0])),
            float(np.sqrt(bank.scale_variances[0] + PATIENT_DEVIATION**2)),
            seconds=seconds,
            velocity=bank.velocities[0],
        )

    def scale_of(
        self, frame: DepthFrame, seconds: float, recent: Localization
    ) -> tuple[float, float] | None:
        """Return a newer frame's scale factor and the deviation of its logarithm, or None.

        It changes nothing, so another thread may call it while a frame is being localized.
        """
        elapsed = seconds - recent.seconds
        if recent.pose is None or not 0 <= elapsed <= 0.25 or frame.refusal:
            return None
        if (seen := observe(frame, 128)) is None:
            return None
        start = recent.pose.copy()
        start[:3, 3] += elapsed * recent.velocity
        fits = register(
            self._caster, seen, start[None], np.diag(np.repeat([1.5 * MM, 0.1], 3) ** -2), 3
        )
        return float(np.exp(fits.log_scales[0])), float(
            np.sqrt(fits.covariances[0, 6, 6] + PATIENT_DEVIATION**2)
        )

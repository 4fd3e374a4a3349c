"""Tracks the scope through the CT's airways, and says when it cannot."""

from dataclasses import replace

import numpy as np

from mde_core.anatomy.ct import CtAirway
from mde_core.anatomy.raycast import Raycaster
from mde_core.localization import evidence as ev
from mde_core.localization.estimate import Localization
from mde_core.localization.evidence import CtFit, Novelty, weighed
from mde_core.localization.hypotheses import Hypotheses
from mde_core.localization.library import ViewLibrary
from mde_core.localization.observation import observe
from mde_core.localization.polar import polar_image
from mde_core.localization.registration import difference, register
from mde_core.utils.arrays import length
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame

CONTENDERS, DECOYS, PROPOSED = 6, 6, 10
COARSE_STEPS, STEPS = 3, 3
START_COST, BIRTH_COST = 8.0, 4.0
MARGIN = 8.0
ENTER, STAY, REFUTED = 14.0, 5.0, -7.0
PATIENT_DEVIATION = 0.06
REACH, SPEED, TURN, TURN_RATE = 2.5 * MM, 20 * MM, 0.2, 0.6
LIBRARY_PRIOR = 0.25
WIDEST = 4 * MM
INFLATION, FLOOR = 2.0, np.repeat([0.3 * MM, 0.025], 3)


class Localizer:
    """Localizes the frames of one stream, in order, from each frame and those before it."""

    def __init__(self, ct: CtAirway) -> None:
        self._tree = ct.tree
        self._caster = Raycaster(ct.wall)
        self._library = ViewLibrary(self._caster, ct.tree)
        self.reset()

    def reset(self) -> None:
        """Forget the frames seen so far."""
        self._bank = Hypotheses.at(np.zeros((0, 4, 4)))
        self._seconds: float | None = None
        self._sure: Localization | None = None
        self._tracking = False
        self._mirror_next = False
        self._novelty, self._ct_fit = Novelty(), CtFit()

    def __call__(self, frame: DepthFrame, seconds: float) -> Localization:
        """Localize a frame whose depth has the model's own scale. `seconds` is on any clock."""
        elapsed = 1 / 30 if self._seconds is None else max(seconds - self._seconds, 0.0)
        self._seconds = seconds
        bank = self._bank.predicted(elapsed)
        if frame.refusal or (seen := observe(frame)) is None:
            self._bank = replace(
                bank,
                support=bank.support * np.exp(-elapsed / 0.5),
                advantages=bank.advantages * np.exp(-elapsed / 0.15),
                costs=np.where(bank.mirrored, bank.costs, bank.costs * np.exp(-elapsed / 0.5)),
            )
            return self._without_pose(frame.refusal or "too little wall")
        polar = polar_image(frame)
        bank += self._born(bank, polar, seen)
        fits = register(self._caster, seen, bank.poses, bank.information, STEPS)
        bank = bank.corrected(fits)
        views = self._novelty(polar)
        bank = weighed(
            bank, fits.prior_costs + self._implausible(bank.poses), views, min(elapsed, 0.1)
        ).merged()
        decoys = CONTENDERS + np.argsort(bank.frame_costs[CONTENDERS:])[:DECOYS]
        self._bank = bank = bank[np.r_[: min(CONTENDERS, len(bank)), decoys]]
        self._ct_fit.update(bank, views)
        covariance = INFLATION * bank.covariances[0, :6, :6] + np.diag(FLOOR**2)
        if note := self._doubt(covariance):
            return self._without_pose(note)
        self._tracking = True
        self._sure = Localization(
            "tracking",
            bank.poses[0],
            covariance,
            str(self._tree.names[self._tree.nearest(bank.positions[:1])[0]]),
            float(np.exp(bank.log_scales[0])),
            float(np.sqrt(bank.scale_variances[0] + PATIENT_DEVIATION**2)),
            seconds=seconds,
            velocity=bank.velocities[0],
        )
        return self._sure

    def _implausible(self, poses):
        nodes = self._tree.nearest(poses[:, :3, 3])
        outside = length(poses[:, :3, 3] - self._tree.points[nodes]) / (
            self._tree.radii[nodes] + 1 * MM
        )
        return 20 * np.maximum(outside - 1, 0) ** 2

    def _doubt(self, covariance):
        bank = self._bank
        if not self._ct_fit.fits:
            return "misfit"
        if (bank.costs[~bank.near(ev.ELSEWHERE, ev.TURNED)[0]] < MARGIN).any():
            return "rival"
        if bank.advantages[0] < REFUTED:
            return "refuted"
        if bank.support[0] + bank.advantages[0] < (
            STAY if self._tracking else ENTER + max(-self._ct_fit.evidence, 0) / 2
        ):
            return "unsupported"
        if np.trace(covariance[:3, :3]) > WIDEST**2:
            return "wide"
        return ""

    def _without_pose(self, note):
        self._tracking = False
        return Localization(
            "lost" if self._sure else "searching",
            note=note,
            ct_fits=self._ct_fit.fits,
            seconds=self._seconds,
        )

    def _born(self, bank, polar, seen):
        mirrored, self._mirror_next = self._mirror_next, not self._mirror_next
        node_costs = np.where(self._tree.generations == 0, 0.0, START_COST)
        if self._sure:
            since = self._seconds - self._sure.seconds
            away = length(self._tree.points - self._sure.pose[:3, 3]) / (REACH + SPEED * since)
            node_costs = np.minimum(away**2 / 2, ev.HIGHEST_COST)
        poses = self._library.propose(
            polar, node_costs * LIBRARY_PRIOR * (not mirrored), PROPOSED, mirrored
        )
        poses = register(
            self._caster, seen.thinned(2), poses, Hypotheses.at(poses).information, COARSE_STEPS
        ).poses
        born = Hypotheses.at(poses)
        costs = node_costs[self._tree.nearest(born.positions)] + BIRTH_COST
        if self._sure:
            costs += (
                length(difference(poses, self._sure.pose[None])[:, 3:]) / (TURN + TURN_RATE * since)
            ) ** 2 / 2
        born = replace(born, costs=costs)
        if len(bank):
            kin = (bank[:1] + born).near(ev.ELSEWHERE, ev.TURNED)[0, 1:]
            born = replace(
                born,
                support=kin * bank.support[0],
                advantages=kin * bank.advantages[0],
                costs=np.where(kin, np.minimum(costs, 2 * BIRTH_COST), costs),
            )
        return born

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

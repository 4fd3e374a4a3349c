"""Tracks the scope through the CT's airways, and says when it cannot."""

import numpy as np

from mde_core.anatomy.ct import CtAirway
from mde_core.geometry.pose import Tracking
from mde_core.localization.evidence import CtFit, Novelty, doubt, faded, weighed
from mde_core.localization.hypotheses import Hypotheses
from mde_core.localization.library import build_library
from mde_core.localization.observation import RAYS, Observation, observe
from mde_core.localization.polar import polar_image
from mde_core.localization.prior import MotionPrior, wall_costs
from mde_core.localization.registration import register
from mde_core.localization.scale import newer_scale, scale_deviation
from mde_core.localization.search import Search
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame
from mde_core.view.localization import Localization, State

# The hypotheses that are kept for their histories, and then for their fit to the latest frame.
CONTENDERS, DECOYS = 5, 6
STEPS = 3
SEARCH_PERIOD = 0.05  # While it tracks, in seconds. Otherwise it searches on every frame.
FIRST_PERIOD = 1 / 30
LONGEST_PERIOD = 0.15  # The rest of a longer gap between frames counts as unseen.
SCALE_MEMORY = 10.0  # In seconds, for the model's usual error of scale on this patient.

# The filter takes each frame's error as new, and the CT as the patient's exact shape.
INFLATION = 2.3
DEFORMATION = np.repeat([0.3 * MM, np.radians(1.0)], 3)
WIDEST = 4 * MM  # The root mean square error of position that still counts as tracking.


class Localizer:
    """Localizes the frames of one stream, in order, from each frame and those before it."""

    def __init__(self, ct: CtAirway) -> None:
        self._tree = ct.tree
        self._caster = ct.caster
        self._library = build_library(self._caster, ct.tree)
        self.reset()

    def reset(self) -> None:
        """Forget the frames seen so far."""
        self._bank = Hypotheses.at(np.zeros((0, 4, 4)))
        self._search = Search(self._caster, self._library, self._tree)
        self._novelty, self._ct_fit = Novelty(), CtFit()
        self._latest: Localization | None = None
        self._tracked: Localization | None = None  # The latest that had a pose.
        self._searched_at = -np.inf
        self._usual_log_scale = 0.0

    def __call__(
        self, frame: DepthFrame, seconds: float, tracking: Tracking | None = None
    ) -> Localization:
        """Localize a frame whose depth has the model's own scale. `seconds` is on any clock."""
        elapsed = max(seconds - self._latest.seconds, 0.0) if self._latest else FIRST_PERIOD
        seen = observe(frame, RAYS, np.exp(self._usual_log_scale))
        watched = 0.0 if seen is None else min(elapsed, LONGEST_PERIOD)
        self._bank = faded(self._bank.predicted(elapsed), elapsed - watched)
        if seen is None:
            note = frame.refusal or "too little of the wall is in view"
        else:
            prior = self._prior(seconds)
            self._update(seen, polar_image(frame), prior, seconds, watched)
            note = self._doubt(prior, elapsed)
        if note:
            state: State = "lost" if self._tracked else "searching"
            self._latest = Localization(
                state, note=note, ct_fits=self._ct_fit.fits, seconds=seconds
            )
        else:
            self._latest = self._tracked = self._leader(seconds)
            error = self._bank.log_scales[0] - self._usual_log_scale
            self._usual_log_scale += error * watched / SCALE_MEMORY
        return self._latest

    def scale_of(
        self,
        frame: DepthFrame,
        seconds: float,
        recent: Localization,
        tracking: Tracking | None = None,
    ) -> tuple[float, float] | None:
        """Return a newer frame's scale factor and the deviation of its logarithm, or None.

        It is None unless `recent` is tracking, is at most a quarter of a second old, and leads to a
        pose that fits the frame. It changes nothing, so another thread may call it at any time.
        """
        return newer_scale(self._caster, frame, seconds, recent)

    @property
    def _is_tracking(self) -> bool:
        return self._tracked is not None and self._tracked is self._latest

    def _prior(self, seconds: float) -> MotionPrior:
        if self._tracked is None:
            return MotionPrior(self._tree)
        return MotionPrior(self._tree, self._tracked.pose, max(seconds - self._tracked.seconds, 0))

    def _update(
        self, seen: Observation, polar: Array, prior: MotionPrior, seconds: float, watched: float
    ) -> None:
        """Add new hypotheses, register and weigh them all, and keep the best."""
        bank = self._bank
        if not (self._is_tracking and 0 <= seconds - self._searched_at < SEARCH_PERIOD):
            bank += self._search(seen, polar, prior, bank[:1])
            self._searched_at = seconds
        fits = register(self._caster, seen, bank.poses, bank.information, STEPS)
        prior_costs = fits.prior_costs + wall_costs(self._tree, fits.poses[:, :3, 3])
        views = self._novelty(polar)
        bank = weighed(bank.corrected(fits), prior_costs, views, watched).merged()
        contenders, rest = bank[:CONTENDERS], bank[CONTENDERS:]
        self._bank = contenders + rest[np.argsort(rest.frame_costs)[:DECOYS]]
        self._ct_fit.update(self._bank, views)

    def _doubt(self, prior: MotionPrior, elapsed: float) -> str:
        """Say why the leader's pose must not be sent, or return "" if it may."""
        if note := self._ct_fit.doubt():
            return note
        bank, last = self._bank, prior.last_pose
        is_unbroken = self._is_tracking and elapsed <= LONGEST_PERIOD
        goes_on = is_unbroken and last is not None and bank.resembling(last)[0]
        if note := doubt(bank, goes_on, prior.costs(bank.poses[:1])[0]):
            return note
        if np.trace(self._covariance()[:3, :3]) > WIDEST**2:
            return "the view does not fix the position"
        return ""

    def _covariance(self) -> Array:
        return np.asarray(INFLATION * self._bank.covariances[0, :6, :6] + np.diag(DEFORMATION**2))

    def _leader(self, seconds: float) -> Localization:
        bank = self._bank
        return Localization(
            "tracking",
            bank.poses[0].copy(),
            self._covariance(),
            str(self._tree.names[self._tree.nearest(bank.positions[:1])[0]]),
            float(np.exp(bank.log_scales[0])),
            scale_deviation(bank.scale_variances[0], bank.noise[0]),
            seconds=seconds,
            velocity=bank.velocities[0, :3].copy(),
            residual=float(bank.noise[0]),
            pose_source="video",
        )

"""Tracks the scope through the CT's airways from the video, and says when it cannot."""

from dataclasses import replace

import numpy as np

from mde_core.anatomy.ct import CtAirway
from mde_core.anatomy.tree import AirwayTree
from mde_core.localization.evidence import CtFit, Novelty, doubt, faded, leads_clearly, weighed
from mde_core.localization.hypotheses import Hypotheses
from mde_core.localization.library import build_library
from mde_core.localization.observation import RAYS, Observation, observe
from mde_core.localization.polar import polar_image
from mde_core.localization.prior import MotionPrior, wall_costs
from mde_core.localization.registration import register
from mde_core.localization.scale import scale_deviation
from mde_core.localization.search import Search
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame
from mde_core.view.localization import Localization, State

# The hypotheses that are kept for their histories, and then for their fit to the latest frame.
CONTENDERS, DECOYS = 5, 6
STEPS = 3
# The seconds between searches while it tracks: as a rule, with a clear lead, and with a known
# motion as well. Otherwise it searches on every frame.
SEARCH_PERIOD, EASY_SEARCH_PERIOD, GUIDED_SEARCH_PERIOD = 0.05, 0.12, 0.2
# With a clear lead, the leader alone is registered for so many seconds after its rivals were,
# unless its residual grows by this factor or its move has this cost.
ALONE_FOR, WORSE_FIT, SURPRISING_MOVE = 0.05, 1.25, 4.0
FIRST_PERIOD = 1 / 30
LONGEST_PERIOD = 0.15  # The rest of a longer gap between frames counts as unseen.
# The seconds without doubt that end a loss in clear video, since a wrong place can lead briefly.
SETTLING = 0.15
SCALE_MEMORY = 10.0  # In seconds, for the model's usual error of scale on this patient.

# The filter takes each frame's error as new, and the CT as the patient's exact shape.
INFLATION = 2.3
DEFORMATION = np.repeat([0.3 * MM, np.radians(1.0)], 3)
STRAIN = 0.04  # A patient who is bent or narrower shifts the fit by this share of the range.
WIDEST = 4 * MM  # The root mean square error of position that still counts as tracking.


class VideoLocalizer:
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
        self._doubted_at: float | None = None  # Only during a loss that began in clear video.
        self._unweighed = 0.0  # The seconds of video since the hypotheses were last compared.
        self._usual_log_scale = 0.0

    def __call__(
        self, frame: DepthFrame, seconds: float, motion: Array | None = None
    ) -> Localization:
        """Localize a frame whose depth has the model's own scale. `seconds` is on any clock.

        `motion` is the 4 x 4 transform from this optical frame to the last one, if that is known.
        It only gives the registration its start, so the video can still contradict it.
        """
        elapsed = max(seconds - self._latest.seconds, 0.0) if self._latest else FIRST_PERIOD
        seen = observe(frame, RAYS, np.exp(self._usual_log_scale))
        watched = 0.0 if seen is None else min(elapsed, LONGEST_PERIOD)
        self._bank = faded(self._bank.predicted(elapsed, motion), elapsed - watched)
        if seen is None:
            note = frame.refusal or "too little of the wall is in view"
            self._doubted_at = None
        else:
            prior = self._prior(seconds)
            self._unweighed += watched
            if not self._follow_leader(seen):
                polar = polar_image(frame)
                if seconds - self._searched_at >= self._search_period(motion is not None):
                    self._bank += self._search(seen, polar, prior, self._bank[:1])
                    self._searched_at = seconds
                self._update(seen, polar)
            note = self._settled(self._doubt(prior, elapsed), seconds)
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

    @property
    def doubts_the_ct(self) -> bool:
        """Whether so little has fitted lately that no pose in this CT can be trusted."""
        return bool(self._ct_fit.doubt())

    @property
    def _is_tracking(self) -> bool:
        return self._tracked is not None and self._tracked is self._latest

    def _prior(self, seconds: float) -> MotionPrior:
        if self._tracked is None:
            return MotionPrior(self._tree)
        return MotionPrior(self._tree, self._tracked.pose, max(seconds - self._tracked.seconds, 0))

    @property
    def _is_at_ease(self) -> bool:
        """Whether rivals may be looked at less often, which would flatter a doubtful leader."""
        return self._is_tracking and self._ct_fit.is_proven and leads_clearly(self._bank)

    def _search_period(self, is_guided: bool) -> float:
        if self._is_at_ease:
            return GUIDED_SEARCH_PERIOD if is_guided else EASY_SEARCH_PERIOD
        return SEARCH_PERIOD if self._is_tracking else -np.inf

    def _follow_leader(self, seen: Observation) -> bool:
        """Register the leader alone if that is enough, and say whether it was."""
        if self._unweighed >= ALONE_FOR or not self._is_at_ease:
            return False
        leader = self._bank[:1]
        fit = register(self._caster, seen, leader.poses, leader.information, STEPS)
        if fit.noise[0] > WORSE_FIT * leader.noise[0] or fit.prior_costs[0] > SURPRISING_MOVE:
            return False
        # The costs of one frame can only be compared with each other.
        leader = replace(leader.corrected(fit), frame_costs=leader.frame_costs)
        self._bank = leader + self._bank[1:]
        return True

    def _update(self, seen: Observation, polar: Array) -> None:
        """Register and weigh the hypotheses, and keep the best."""
        bank, watched, self._unweighed = self._bank, self._unweighed, 0.0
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

    def _settled(self, note: str, seconds: float) -> str:
        """Return a frame's doubt, or the last one if that is too fresh."""
        if note and (self._is_tracking or self._doubted_at is not None):
            self._doubted_at = seconds
        elif self._latest and self._doubted_at is not None:
            if seconds - self._doubted_at < SETTLING:
                return self._latest.note
            self._doubted_at = None
        return note

    def _covariance(self) -> Array:
        return published_covariance(self._bank.covariances[0, :6, :6], self._bank.ranges[0])

    def _leader(self, seconds: float) -> Localization:
        bank = self._bank
        return Localization(
            "tracking",
            bank.poses[0].copy(),
            self._covariance(),
            airway_at(self._tree, bank.positions[0]),
            float(np.exp(bank.log_scales[0])),
            scale_deviation(bank.scale_variances[0], bank.noise[0]),
            seconds=seconds,
            velocity=bank.velocities[0, :3].copy(),
            residual=float(bank.noise[0]),
            pose_source="video",
        )


def published_covariance(fitted: Array, usual_range: float) -> Array:
    """Return a pose's 6 x 6 covariance from its fit's, for a view of this range in metres."""
    strain = np.repeat([STRAIN * usual_range, 0], 3)
    return np.asarray(INFLATION * fitted + np.diag(DEFORMATION**2 + strain**2))


def airway_at(tree: AirwayTree, position: Array) -> str:
    """Return the name of the airway that a point lies in."""
    return str(tree.names[tree.nearest(position[None])[0]])

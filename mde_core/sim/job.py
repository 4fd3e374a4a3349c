"""One `mde render`: anatomy and poses in, a sequence folder or a bag out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from mde_core.anatomy.meshes import read_surface, write_surface
from mde_core.geometry.trajectory import Trajectory
from mde_core.io.sources import sequence
from mde_core.io.sources.source import FrameSource
from mde_core.io.trajectories.matching import Timeline
from mde_core.sim.airway import Airway
from mde_core.sim.appearance import Appearance
from mde_core.sim.overlay import poses_for_frames, save_overlays
from mde_core.sim.renderer import LabelledView, Renderer
from mde_core.sim.scope import Scope
from mde_core.sim.trajectory import fly_through, scatter
from mde_core.sim.variation import procedural_airway, vary_airway
from mde_core.sim.writer import write_bag, write_sequence
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import atomic_folder, new_folder, require_empty


@dataclass(frozen=True)
class RenderJob:
    scope: Scope
    anatomy: Path | None = None
    label: str | None = None
    any_shape: bool = False
    vary: bool = False
    poses: Trajectory | None = None
    frames: int = 200
    scatter: bool = False
    real: FrameSource | None = None  # The frames that `poses` belong to.
    match: str | None = None  # How, as --pose-match says it.
    seed: int = 0
    as_bag: bool = False


def render_sequence(job: RenderJob, out: Path) -> tuple[int, int]:
    """Return how many views were written, and how many of those have no depth."""
    require_empty(out)
    rng = np.random.default_rng(job.seed)
    airway = airway_of(job, rng)
    poses = job.poses or (scatter if job.scatter else fly_through)(airway, job.frames, rng)
    names, guessed = None, np.zeros(len(poses), bool)
    if job.real:
        frames = tqdm(job.real, "read", job.real.count, delay=2)
        listing = {frame.number: frame.name for frame in frames}
        names = list(listing.values())
        poses, guessed = poses_for_frames(poses, job.real.timeline(), list(listing), job.match)
    elif np.isnan(poses.positions).any():
        poses, guessed = poses_for_frames(poses, Timeline(len(poses)), range(len(poses)))
    if job.as_bag and not (
        0 <= poses.times[0] <= poses.times[-1] < 2**31 and (np.diff(poses.times) > 0).all()
    ):
        raise InputError("for a bag, the poses' times must be seconds that rise from 0 or later")
    renderer = Renderer(airway)
    outside = renderer.outside(poses) if job.poses else np.zeros(len(poses), bool)
    if outside.mean() > 0.5:
        raise InputError(
            f"{outside.sum()} of {len(poses)} poses lie outside the airway. They must be "
            "camera-to-world, in the anatomy's LPS frame (not RAS); check --pose-unit too"
        )
    unknown = outside | guessed
    views: Iterable[LabelledView] = (
        replace(view, depth=np.full_like(view.depth, np.nan)) if lost else view
        for view, lost in zip(
            renderer.views_in_parallel(
                job.scope, poses, None if job.scatter else Appearance(), rng
            ),
            unknown,
            strict=True,
        )
    )
    # A bag that is cut short is whole up to there. The matrix products are too small for threads.
    with (new_folder if job.as_bag else atomic_folder)(out) as folder, threadpool_limits(1):
        if job.real:
            views = save_overlays(views, job.real, folder / sequence.OVERLAY)
        write_surface(folder / sequence.SURFACE, airway.surface)
        views = tqdm(views, total=len(poses), unit="view")
        if job.as_bag:
            write_bag(folder, job.scope.camera, poses, views)
        else:
            write_sequence(folder, job.scope.camera, poses, views, names)
    return len(poses), int(unknown.sum())


def airway_of(job: RenderJob, rng: np.random.Generator) -> Airway:
    if job.anatomy is None:
        return procedural_airway(rng)
    airway = Airway(read_surface(job.anatomy, job.label, job.any_shape))
    return vary_airway(airway, rng) if job.vary else airway

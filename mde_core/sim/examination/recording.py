"""Renders an examination, and writes it with its CT and its truth (docs/formats.md)."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from mde_core.anatomy.ct import CtAirway
from mde_core.anatomy.tree import AirwayTree
from mde_core.anatomy.voxels import write_mask
from mde_core.geometry.trajectory import Trajectory
from mde_core.io.sources import sequence
from mde_core.io.trajectories.poses import write_poses
from mde_core.io.video.container import VideoWriter
from mde_core.sim.airway import Airway
from mde_core.sim.appearance import Appearance
from mde_core.sim.examination.course import plan_course
from mde_core.sim.examination.events import Events
from mde_core.sim.examination.patient import bent, narrowed, steered_clear, with_tumour
from mde_core.sim.job import RenderJob, airway_of
from mde_core.sim.renderer import LabelledView, Renderer, placements, threads_for
from mde_core.sim.trajectory import FRAME_RATE, swaying
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import atomic_folder, require_empty
from mde_core.utils.units import MM
from mde_core.utils.workers import in_threads

LABEL_EVERY = 15
NEAR_A_FORK = 8 * MM


def render_examination(job: RenderJob, out: Path) -> None:
    """Write `job.frames` frames. The job's poses, real frames, scatter and bag are not used."""
    require_empty(out)
    if job.scope.camera.width % 2 or job.scope.camera.height % 2:
        raise InputError("a video needs an even width and height; give another --size")
    rng = np.random.default_rng(job.seed)
    scanned = airway_of(job, rng)
    tree = CtAirway.from_wall(scanned.wall).tree
    events = Events.random(job.frames, rng)
    patient, in_ct = _examined(scanned, tree, events, rng)
    patient, at_rest = bent(patient, in_ct, rng)
    # The neck stays where it is.
    in_room = tree.points[0] + (at_rest.positions - tree.points[0]) * events.stretch
    renderer, appearance = Renderer(patient), Appearance.random(rng)
    placed = list(placements(at_rest))

    def render(frame: int) -> LabelledView:
        look, noise = events.appearance(frame, appearance), np.random.default_rng([job.seed, frame])
        return renderer.view(
            job.scope, *placed[frame], look, noise, events.stretch[frame], events.tool_at(frame)
        )

    with atomic_folder(out) as folder, threadpool_limits(1):
        write_mask(folder / sequence.CT, scanned.wall)
        job.scope.camera.to_yaml(folder / sequence.CAMERA)
        write_poses(folder / sequence.POSES, in_ct)
        write_poses(folder / sequence.ROOM_POSES, replace(at_rest, positions=in_room))
        _write_airways(folder / sequence.AIRWAYS, _labels(tree, in_ct.positions), events.smeared)
        (folder / sequence.DEPTH).mkdir()
        threads = threads_for(job.scope)
        views = in_threads(render, range(job.frames), threads, threads)
        with closing(VideoWriter(folder / sequence.VIDEO, FRAME_RATE)) as video:
            for frame, view in enumerate(tqdm(views, total=job.frames, unit="view")):
                video.write(view.rgb)
                if frame % LABEL_EVERY == 0 and not events.smeared[frame]:
                    sequence.write_depth(folder / sequence.DEPTH / f"{frame:06d}.png", view.depth)


def _examined(
    scanned: Airway, tree: AirwayTree, events: Events, rng: np.random.Generator
) -> tuple[Airway, Trajectory]:
    """The patient and the scope's poses, both still in the CT's frame."""
    centres, targets = plan_course(tree, len(events.jolt), rng)
    patient = with_tumour(narrowed(scanned, tree, rng), centres, rng)
    clear = steered_clear(patient, centres)
    return patient, swaying(patient, clear, targets, rng, roll=0.7, jolt=events.jolt)


def _labels(tree: AirwayTree, positions: Array) -> Array:
    """Each position's airway, or "-" where it has no name or two could be meant."""
    names = np.where(tree.names == "intermedius", "right_lower", tree.names)
    forks = tree.points[tree.parents[1:][names[1:] != names[tree.parents[1:]]]]
    labels = names[tree.nearest(positions)]
    return np.where((labels == "") | (KDTree(forks).query(positions)[0] < NEAR_A_FORK), "-", labels)


def _write_airways(path: Path, labels: Array, smeared: Array) -> None:
    rows = [f"{frame},{labels[frame]},{int(smeared[frame])}\n" for frame in range(len(labels))]
    path.write_text("frame,airway,smeared\n" + "".join(rows))

"""Training sets: many patients, each seen through many scopes, each view with its own look."""

import multiprocessing
import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from pathlib import Path

import cv2
import msgspec
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from mde_core.camera import FieldOfView
from mde_core.errors import InputError
from mde_core.files.folders import atomic_path, require_empty
from mde_core.sim.airway import Airway
from mde_core.sim.look import Look
from mde_core.sim.meshes import read_surface
from mde_core.sim.renderer import Renderer
from mde_core.sim.scope import Scope
from mde_core.sim.simulation import Simulation
from mde_core.sim.trajectory import scatter
from mde_core.sim.tree import procedural_surface
from mde_core.sim.variation import varied
from mde_core.sim.writer import write_sequence
from mde_core.units import MM


def render_dataset(simulation: Simulation, folder: Path) -> None:
    """Render the patients that `folder` still lacks, on all cores."""
    record = folder / "simulation.json"
    if not record.exists():
        # A wrong path must leave no record behind.
        if simulation.anatomy:
            _load(simulation.anatomy)
        _fixed_scope(simulation)
        require_empty(folder)
        with atomic_path(record) as unfinished:
            unfinished.write_bytes(msgspec.json.encode(simulation))
    elif _recorded(record) != simulation:
        raise InputError(f"{folder} was rendered with other settings; remove it or name another")
    missing = [n for n in range(simulation.patients) if not (folder / f"{n:04d}").exists()]
    if not missing:
        return
    workers = min(len(os.sched_getaffinity(0)), len(missing))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        done = pool.map(partial(_render_patient, simulation, folder), missing)
        for _ in tqdm(done, f"render {folder.name}", len(missing), unit="patient"):
            pass


def _recorded(record: Path) -> Simulation:
    try:
        return msgspec.json.decode(record.read_bytes(), type=Simulation)
    except msgspec.DecodeError as error:
        raise InputError(f"{record} is damaged, or from a newer release: {error}") from error


@lru_cache(maxsize=1)
def _load(anatomy: str) -> Airway:
    return Airway(read_surface(Path(anatomy)))


@lru_cache(maxsize=1)
def _fixed_scope(simulation: Simulation) -> Scope | None:
    size = simulation.size
    if simulation.fov_deg:
        return Scope.equidistant(size, size, FieldOfView(simulation.fov_deg), "round")
    return Scope.like(Path(simulation.like).expanduser(), size) if simulation.like else None


def _render_patient(simulation: Simulation, folder: Path, patient: int) -> None:
    # Each core already has a process of its own.
    threadpool_limits(1)
    cv2.setNumThreads(1)
    rng = np.random.default_rng([simulation.seed, patient])
    anatomy, trachea = simulation.anatomy, simulation.trachea_mm * MM
    start = _load(anatomy) if anatomy else Airway(procedural_surface(rng))
    folded = simulation.folds > 0 and rng.random() < simulation.folds
    airway = varied(start, rng, trachea, folded)
    renderer = Renderer(airway)
    unfinished = folder / f".{patient:04d}"
    shutil.rmtree(unfinished, ignore_errors=True)
    for number in range(simulation.scopes):
        scope = _fixed_scope(simulation) or Scope.random(simulation.size, rng)
        poses = scatter(airway, simulation.views, rng, simulation.scope_mm * MM / 2)
        look = Look() if simulation.plain else None
        views = renderer.views(scope, poses, look, rng, simulation.clutter)
        write_sequence(unfinished / f"{number:02d}", scope.camera, poses, views)
    unfinished.rename(folder / f"{patient:04d}")

"""Training sets: many patients, each seen through many scopes, in varied appearances."""

from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from tqdm import tqdm

from mde_core.anatomy.meshes import read_surface
from mde_core.geometry.camera import FieldOfView
from mde_core.sim.airway import Airway
from mde_core.sim.appearance import UNTEXTURED, Appearance
from mde_core.sim.renderer import Renderer
from mde_core.sim.routes import routes_of
from mde_core.sim.scope import Scope
from mde_core.sim.simulation import Simulation
from mde_core.sim.trajectory import scatter
from mde_core.sim.tree import procedural_surface
from mde_core.sim.variation import vary_airway
from mde_core.sim.writer import write_sequence
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import appearing_whole, atomic_path, locked, require_empty
from mde_core.utils.units import MM
from mde_core.utils.workers import in_processes

RECORD = "simulation.json"


def render_dataset(simulation: Simulation, folder: Path) -> None:
    """Render the patients that `folder` still lacks, on all cores."""
    if not _missing(simulation, folder):
        return  # Several runs may read a finished set at once.
    with locked(folder):
        missing = _missing(simulation, folder)
        # A wrong path must leave no record behind.
        anatomy, scope = _anatomy(simulation), _scope(simulation)
        with atomic_path(folder / RECORD) as unfinished:
            unfinished.write_bytes(msgspec.json.encode(simulation))
        done = in_processes(partial(_render_patient, simulation, anatomy, scope, folder), missing)
        for _ in tqdm(done, f"render {folder.name}", len(missing), unit="patient"):
            pass


def is_rendered(sequence: Path) -> bool:
    """Whether a sequence folder is one of those that `render_dataset` wrote."""
    return (sequence.parent.parent / RECORD).is_file()


def _missing(simulation: Simulation, folder: Path) -> list[int]:
    if not (folder / RECORD).exists():
        require_empty(folder)
    elif _recorded(folder / RECORD) != simulation:
        raise InputError(f"{folder} was rendered with other settings; remove it or name another")
    return [n for n in range(simulation.patients) if not (folder / f"{n:04d}").exists()]


def _recorded(record: Path) -> Simulation:
    try:
        return msgspec.json.decode(record.read_bytes(), type=Simulation)
    except msgspec.DecodeError as error:
        raise InputError(f"{record} is damaged, or from a newer release: {error}") from error


def _anatomy(simulation: Simulation) -> Airway | None:
    """Read here and sent to the workers, since reading a CT can take a gigabyte."""
    if not simulation.anatomy:
        return None
    wall = read_surface(Path(simulation.anatomy).expanduser())
    return Airway(wall, known_routes=routes_of(wall))


def _scope(simulation: Simulation) -> Scope | None:
    size = simulation.size
    if simulation.fov_deg:
        return Scope.equidistant(size, size, FieldOfView(simulation.fov_deg), "round")
    return Scope.like(Path(simulation.like).expanduser(), size) if simulation.like else None


def _render_patient(
    simulation: Simulation, anatomy: Airway | None, fixed: Scope | None, folder: Path, patient: int
) -> None:
    rng = np.random.default_rng([simulation.seed, patient])
    start = anatomy or Airway(procedural_surface(rng))
    folded = simulation.folds > 0 and rng.random() < simulation.folds
    airway = vary_airway(start, rng, simulation.trachea_mm * MM, folded)
    renderer = Renderer(airway)
    look = UNTEXTURED if simulation.untextured else Appearance()
    with appearing_whole(folder / f"{patient:04d}") as unfinished:
        for number in range(simulation.scopes):
            scope = fixed or Scope.random(simulation.size, rng)
            poses = scatter(airway, simulation.views, rng, simulation.scope_mm * MM / 2)
            appearance = look if simulation.plain else None
            views = renderer.views(scope, poses, appearance, rng, simulation.clutter)
            write_sequence(unfinished / f"{number:02d}", scope.camera, poses, views)

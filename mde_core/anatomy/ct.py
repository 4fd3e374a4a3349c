"""A patient's airway, prepared once from a mask or a mesh, and cached by the file's content."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import trimesh

from mde_core.anatomy.centreline import find_tree
from mde_core.anatomy.meshes import read_surface
from mde_core.anatomy.names import name_airways
from mde_core.anatomy.raycast import Raycaster
from mde_core.anatomy.tree import AirwayTree
from mde_core.utils.errors import InputError
from mde_core.utils.files.cache import cache_folder, drop_least_used
from mde_core.utils.files.folders import atomic_path

AIRWAYS_KEPT = 8


@dataclass(frozen=True, eq=False)
class CtAirway:
    wall: trimesh.Trimesh  # In LPS metres.
    tree: AirwayTree
    unnamed_because: str  # Why some lobe, or all of the tree, has no name. Empty if all have one.

    @cached_property
    def caster(self) -> Raycaster:
        return Raycaster(self.wall)

    @classmethod
    def from_wall(cls, wall: trimesh.Trimesh) -> "CtAirway":
        return cls(wall, *name_airways(find_tree(wall)))


def load_ct(path: Path | str, label: int | str | None = None) -> CtAirway:
    """The airway in a mask or mesh file. `label` is the lumen's value or segment name."""
    path = Path(path).expanduser()
    entry = _entry(path, label)
    if entry:
        with suppress(Exception):  # A missing or damaged archive raises every kind of error.
            return _read(entry)
    wall = read_surface(path, label)
    try:
        airway = CtAirway.from_wall(wall)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if entry:
        with suppress(OSError):  # It only saves time.
            _write(entry, airway)
    return airway


def _entry(path: Path, label: int | str | None) -> Path | None:
    """Where a file's airway is cached, if it can be."""
    if path.suffix.lower() == ".nhdr" or not path.is_file():  # Its voxels are in another file.
        return None
    digest = hashlib.sha256(repr((path.suffix.lower(), label)).encode())
    # With the code in the key, no release takes what another has prepared.
    for each in [*sorted(Path(__file__).parent.glob("*.py")), path]:
        try:
            with each.open("rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
        except OSError as error:
            raise InputError(f"{each}: {error.strerror}") from error
    return cache_folder() / "airways" / f"{digest.hexdigest()[:32]}.npz"


def _read(entry: Path) -> CtAirway:
    with entry.open("rb") as file, np.load(file) as saved:
        wall = trimesh.Trimesh(saved["vertices"], saved["faces"], process=False)
        tree = AirwayTree(saved["points"], saved["radii"], saved["parents"], saved["names"])
        airway = CtAirway(wall, tree, str(saved["unnamed_because"]))
    with suppress(OSError):
        entry.touch()
    return airway


def _write(entry: Path, airway: CtAirway) -> None:
    # An airway is patient data.
    entry.parent.mkdir(0o700, parents=True, exist_ok=True)
    entry.parent.chmod(0o700)
    with atomic_path(entry) as partial:
        partial.touch(0o600)
        np.savez(
            partial,
            vertices=airway.wall.vertices,
            faces=airway.wall.faces.astype(np.int32),
            points=airway.tree.points,
            radii=airway.tree.radii,
            parents=airway.tree.parents,
            names=airway.tree.names,
            unnamed_because=airway.unnamed_because,
        )
    drop_least_used(entry.parent, entry.suffix, AIRWAYS_KEPT)

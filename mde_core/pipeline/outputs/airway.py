"""The CT's airway for display: a light mesh in named parts, their labels and their colours."""

from typing import TYPE_CHECKING

import numpy as np

from mde_core.utils.arrays import Array
from mde_core.utils.units import MM
from mde_core.view.localization import LOBES

if TYPE_CHECKING:
    from mde_core.anatomy.ct import CtAirway

MOST_TRIANGLES = 24_000
FINEST_CELL = 1 * MM
GREY = "#b9c0c7"
LOBE_COLOURS = dict(
    zip(LOBES, ("#56b4e9", "#e69f00", "#cc79a7", "#8e8ce0", "#a5bd3c"), strict=True)
)


def colour_of(airway: str) -> str:
    """Return an airway's colour as `#rrggbb`. Only the lobes have their own."""
    return LOBE_COLOURS.get(airway, GREY)


def wall_by_airway(ct: "CtAirway") -> dict[str, Array]:
    """Return each airway's triangles as N x 3 x 3 metres. The wall with no name is under ""."""
    triangles = _simplified(np.asarray(ct.wall.vertices), np.asarray(ct.wall.faces))
    names = ct.tree.names[ct.tree.nearest(triangles.mean(axis=1))]
    return {str(name): triangles[names == name] for name in np.unique(names)}


def label_places(ct: "CtAirway") -> dict[str, Array]:
    """Return the middle of each named airway, in metres."""
    tree = ct.tree
    names = filter(None, np.unique(tree.names).tolist())
    return {name: tree.points[tree.names == name].mean(axis=0) for name in names}


def _simplified(vertices: Array, faces: Array) -> Array:
    """Merge the vertices within each cell of a grid, as fine as MOST_TRIANGLES allows."""
    cell = FINEST_CELL
    while len(faces) > MOST_TRIANGLES:
        cells = ((vertices - vertices.min(axis=0)) / cell).astype(np.int64) @ (1 << 40, 1 << 20, 1)
        _, merged, counts = np.unique(cells, return_inverse=True, return_counts=True)
        corners = merged[faces]
        kept = corners[(corners != np.roll(corners, 1, axis=1)).all(axis=1)]
        if len(kept) <= MOST_TRIANGLES:
            sums = np.column_stack([np.bincount(merged, axis) for axis in vertices.T])
            return np.asarray((sums / counts[:, None])[kept])
        cell *= max((len(kept) / MOST_TRIANGLES) ** 0.5, 1.05)
    return np.asarray(vertices[faces])

"""A network that runs, whatever runs it."""

from collections.abc import Callable
from typing import Protocol

from mde_core.model.card import ModelCard
from mde_core.utils.arrays import Array

Outputs = tuple[Array, ...]
Network = Callable[[Array, Array], Outputs]


class Model(Protocol):
    card: ModelCard  # With the precision that it runs in.

    def __call__(self, image: Array, rays: Array) -> Outputs:
        """`card.outputs` for one frame, in new arrays, from uint8 RGB and `ModelView.rays`."""

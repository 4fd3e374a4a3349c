"""Airway views with the fp32 model's depth: what any faster form of a model is held to."""

import io
import zipfile
import zlib
from dataclasses import dataclass

import numpy as np

from mde_core.model.card import ModelCard
from mde_core.runtime.agreement import Agreement
from mde_core.runtime.network import Model, Network
from mde_core.runtime.views import Views, simulated_views
from mde_core.utils.arrays import Array
from mde_core.utils.errors import ModelError

REFERENCE_KEY = "mde_reference"


@dataclass(frozen=True)
class Reference:
    views: Views
    depth: Array  # N x S x S, then each frame again at each of its deviations further.

    @classmethod
    def of(cls, exact: Model, views: Views | None = None) -> "Reference":
        """By default on simulated views: these go into model files, and a patient's must not."""
        views = views or simulated_views(exact.card)
        depth = _depth(exact, views)
        if not np.isfinite(depth).all():
            raise ModelError(
                f"model {exact.card.name} gives depth that is not finite, even in fp32"
            )
        return cls(views, depth)

    def example(self, card: ModelCard) -> tuple[dict[str, Array], dict[str, Array]]:
        """One frame's inputs, and room for its outputs."""
        inputs = {"image": self.views.image[:1], "rays": self.views.rays[:1]}
        return inputs, {name: np.zeros(shape, np.float32) for name, shape in card.outputs.items()}

    def compare(self, network: Network) -> Agreement:
        valid = self.views.valid
        valid = np.vstack([valid, valid.repeat(len(self.depth) // len(valid) - 1, axis=0)])
        return Agreement.between(_depth(network, self.views), self.depth, valid)

    def check(self, backend: Model, what: str, advice: str) -> Agreement:
        agreement = self.compare(backend)
        agreement.require(backend.card.precision, what, advice)
        return agreement

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, image=self.views.image, rays=self.views.rays, depth=self.depth)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, origin: object) -> "Reference":
        try:
            with np.load(io.BytesIO(data)) as arrays:
                return cls(Views(arrays["image"], arrays["rays"]), arrays["depth"])
        except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, ValueError) as error:
            raise ModelError(f"{origin} has lost its reference depth; export it again") from error


def _depth(network: Network, views: Views) -> Array:
    results = list(map(network, views.image, views.rays))
    further = [depth * (1 + deviation) for depth, *rest in results for deviation in rest]
    return np.stack([depth for depth, *_ in results] + further)

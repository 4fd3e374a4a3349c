"""Batches as a function of the step alone, so that a resumed run repeats an unbroken one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from mde_core.arrays import Array
from mde_core.train.augment import Augmentation
from mde_core.train.samples import Samples
from mde_core.workers import in_threads

BATCHES_AHEAD = 4


@dataclass(frozen=True)
class Batch:
    image: Tensor
    rays: Tensor
    depth: Tensor
    number: int = 0  # Seeds whatever else is drawn for this batch.

    @classmethod
    def of(cls, records: Array, device: torch.device, number: int = 0) -> "Batch":
        image, depth, valid, angles = (
            torch.from_numpy(np.ascontiguousarray(records[field])).to(device)
            for field in ("image", "depth", "valid", "angles")
        )
        planes = torch.broadcast_tensors(angles[:, :1], angles[:, 1, :, None], valid.float())
        return cls(image, torch.stack(planes, dim=1), depth.float(), number)


@dataclass(frozen=True)
class Streams:
    """Endless shuffled samples from each domain: the synthetic one, then the real one if used."""

    domains: list[Samples]
    augment: Augmentation
    seed: int

    @property
    def fingerprint(self) -> str:
        return " ".join(samples.fingerprint for samples in self.domains)

    def batches(self, places: Iterable[range], device: torch.device) -> Iterator[list[Batch]]:
        """One batch from each domain for each range of places in the streams, drawn ahead."""
        threads = BATCHES_AHEAD if device.type == "cuda" else 1
        return in_threads(partial(self._draw, device=device), places, threads, BATCHES_AHEAD)

    def _draw(self, places: range, device: torch.device) -> list[Batch]:
        batches = []
        for domain, samples in enumerate(self.domains):
            count = len(samples)
            indices = [_order(self.seed, domain, n // count, count)[n % count] for n in places]
            records = samples.records(np.array(indices))
            for place, record in zip(places, records, strict=True):
                self.augment(record, np.random.default_rng([self.seed, 1, domain, place]))
            batches.append(Batch.of(records, device, places.start))
        return batches


@lru_cache(maxsize=4)
def _order(seed: int, domain: int, epoch: int, count: int) -> Array:
    return np.random.default_rng([seed, 0, epoch, domain]).permutation(count)

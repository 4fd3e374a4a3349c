"""Batches as a function of the step alone, so that a resumed run repeats an unbroken one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from mde_core.train.data.augment import Augmentation
from mde_core.train.data.batch import Batch, Draws, as_rows
from mde_core.train.data.samples import Samples
from mde_core.utils.arrays import Array
from mde_core.utils.workers import in_threads

BATCHES_AHEAD = 4
MOST_FRAMES = 1024
RESIDENT_SHARE = 0.4  # Samples that fit in this share of a GPU's free memory are kept there.

Reader = Callable[[Array], Tensor]


@dataclass(frozen=True)
class Streams:
    """Endless shuffled samples from each domain: the synthetic one, then the real one if used."""

    domains: list[Samples]
    augmentations: Sequence[Sequence[Augmentation]]  # For each domain.
    seed: int
    repeats: int = 1  # How often in a row each sample comes, augmented anew each time.
    real_multiple: int = 1  # How many times larger the real domain's batches are.

    @property
    def fingerprint(self) -> str:
        return " ".join(samples.fingerprint for samples in self.domains)

    def batches(self, places: Iterable[range], device: torch.device) -> Iterator[list[Batch]]:
        """One batch from each domain for each range of places in the streams, drawn ahead."""
        readers = [_reader(samples, device) for samples in self.domains]
        return in_threads(partial(self._draw, readers), places, 1, BATCHES_AHEAD)

    def _draw(self, readers: list[Reader], first: range) -> list[Batch]:
        batches = []
        for domain, samples in enumerate(self.domains):
            count, multiple = len(samples), self.real_multiple if domain else 1
            places = range(first.start * multiple, first.stop * multiple)
            drawn = (divmod(place // self.repeats, count) for place in places)
            indices = [_order(self.seed, domain, epoch, count)[n] for epoch, n in drawn]
            rows = readers[domain](np.array(indices))
            batch = Batch.from_rows(rows, samples.record, places.start)
            draws = Draws(self.seed, domain, places, rows.device)
            for augment in self.augmentations[domain]:
                batch = augment(batch, draws)
            batches.append(batch)
        return batches


def spread_over(
    samples: Samples, device: torch.device, augmentations: Sequence[Augmentation] = ()
) -> Iterator[Batch]:
    """Small batches of up to `MOST_FRAMES` samples from all over a set, the same each time."""
    rows = np.linspace(0, len(samples) - 1, min(len(samples), MOST_FRAMES)).astype(int)
    for start in range(0, len(rows), 16):
        batch = Batch.of(samples.records(rows[start : start + 16]), device)
        draws = Draws(0, 0, range(start, start + len(batch.image)), device)
        for augment in augmentations:
            batch = augment(batch, draws)
        yield batch


def _reader(samples: Samples, device: torch.device) -> Reader:
    def from_disk(indices: Array) -> Tensor:
        return as_rows(samples.records(indices)).to(device)

    shape = len(samples), samples.record.itemsize
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
    if shape[0] * shape[1] >= RESIDENT_SHARE * free:
        return from_disk
    # A GPU trains a small network faster than Python can hand it samples.
    resident = torch.empty(shape, dtype=torch.uint8, device=device)
    parts = np.array_split(np.arange(len(samples)), 1 + resident.numel() // 2**26)
    for part, rows in zip(parts, in_threads(from_disk, parts, 4, 4), strict=True):
        resident[part] = rows
    return lambda indices: resident[indices]


@lru_cache(maxsize=4)
def _order(seed: int, domain: int, epoch: int, count: int) -> Array:
    return np.random.default_rng([seed, 0, epoch, domain]).permutation(count)

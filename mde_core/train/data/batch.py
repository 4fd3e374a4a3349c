"""A batch of samples as tensors, and the random numbers that augment it.

Each sample's numbers depend only on its place in the stream, so a resumed run draws the same.
"""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mde_core.utils.arrays import Array

EACH = 256  # The most numbers that one sample can take.


@dataclass(frozen=True)
class Batch:
    image: Tensor
    rays: Tensor
    depth: Tensor
    number: int = 0  # Seeds whatever else is drawn for this batch.
    instrument: Tensor | None = None  # 1 on one, 0 off it, -1 unknown.
    unusable: Tensor | None = None  # 0 for a clear view, or else 1 + its place in `UNUSABLE`.

    @classmethod
    def of(cls, records: Array, device: torch.device) -> "Batch":
        return cls.from_rows(as_rows(records).to(device), records.dtype)

    @classmethod
    def from_rows(cls, rows: Tensor, record: np.dtype, number: int = 0) -> "Batch":
        """`rows` holds the bytes of one record of `Samples` each."""
        fields = {}
        for name, (kind, start, *_) in (record.fields or {}).items():
            like = torch.from_numpy(np.empty(0, kind.base))
            raw = rows[:, start : start + kind.itemsize].contiguous()
            fields[name] = raw.view(like.dtype).reshape(-1, *kind.shape)
        angles, valid = fields["angles"], fields["valid"].float()
        rays = torch.stack(torch.broadcast_tensors(angles[:, :1], angles[:, 1, :, None], valid), 1)
        return cls(fields["image"], rays, fields["depth"].float(), number, fields.get("instrument"))

    @property
    def valid(self) -> Tensor:
        return self.rays[:, 2:]

    def picture(self) -> Tensor:
        """The images as N x 3 x S x S, from 0 to 1."""
        return self.image.permute(0, 3, 1, 2).contiguous() / 255

    def with_picture(self, picture: Tensor) -> "Batch":
        levels = (255 * picture.clamp(0, 1) * self.valid).round().byte()
        return replace(self, image=levels.permute(0, 2, 3, 1).contiguous())


def as_rows(records: Array) -> Tensor:
    return torch.from_numpy(records.view(np.uint8).reshape(len(records), records.itemsize))


class Draws:
    """Values come as N x count x 1 x 1, so that they broadcast over N x C x S x S pictures."""

    def __init__(self, seed: int, domain: int, places: range, device: torch.device) -> None:
        # Philox can start anywhere in its stream, and gives four numbers for each count.
        stream = np.random.Philox(np.random.SeedSequence([seed, 1, domain]))
        stream.advance(places.start * EACH // 4)
        numbers = np.random.Generator(stream).random((len(places), EACH, 1, 1))
        self._left = torch.from_numpy(numbers).float().clamp(1e-6, 1 - 1e-6).to(device)

    def uniform(self, low: float = 0.0, high: float = 1.0, count: int = 1) -> Tensor:
        taken, self._left = self._left.split([count, self._left.shape[1] - count], dim=1)
        return low + (high - low) * taken

    def part(self, rows: Tensor, count: int) -> "Draws":
        """Set `count` numbers of each sample aside, for work that only some `rows` need."""
        part = copy(self)
        part._left = self.uniform(count=count)[rows]
        return part

    def normal(self, deviation: float, count: int = 1) -> Tensor:
        return deviation * 2**0.5 * self.uniform(-1, 1, count).erfinv()

    def chance(self, probability: float) -> Tensor:
        return self.uniform() < probability

    def sometimes(self, probability: float, low: float, high: float) -> Tensor:
        """A strength, which is otherwise zero."""
        return self.uniform(low, high) * self.chance(probability)

    def index(self, count: int) -> Tensor:
        return self.uniform(0, count).flatten().long()

    def field(self, side: int) -> Tensor:
        """Smooth noise of about unit variance, which changes twice or so across a picture."""
        coarse = self.normal(1, 16).reshape(-1, 1, 4, 4)
        return functional.interpolate(coarse, (side, side), mode="bilinear", align_corners=True)

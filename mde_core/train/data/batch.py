"""A batch of samples as tensors."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mde_core.utils.arrays import Array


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

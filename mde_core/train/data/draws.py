"""Random numbers for a whole batch at once, each sample's set by its place in the stream alone."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

EACH = 256  # The most numbers that one sample can take.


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

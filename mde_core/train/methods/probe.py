"""Tests whether a trained encoder's features still tell the synthetic frames from the real ones.

A discriminator that was trained along with the encoder cannot show this, as it may just be weak.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mde_core.model.network import DepthNetwork
from mde_core.train.data.batch import Batch
from mde_core.train.methods.repaired import token_levels

AT_ONCE = 16  # Frames.
RIDGE = 0.1  # A share of the mean variance, which keeps a few frames from being learnt by heart.


class Probed(NamedTuple):
    """Accuracies are 0.5 if the domains are aligned, and 1 if they are apart."""

    latent_accuracy: float
    patch_accuracy: float  # The mean over the maps that the head reads.
    latent_cosine: float  # The mean over pairs of real frames. Near 1, the latent has collapsed.


@torch.no_grad()
def probe(network: DepthNetwork, synthetic: Batch, real: Batch) -> Probed:
    """Probe a network that is in evaluation mode."""
    synthetic_levels, real_levels = (_levels(network, each) for each in (synthetic, real))
    *patches, latent = map(linear_accuracy, synthetic_levels, real_levels)
    directions = functional.normalize(real_levels[-1][:, 0], dim=1)
    cosine = 1 - torch.pdist(directions).square().mean() / 2
    return Probed(latent, sum(patches) / len(patches), cosine.item())


def linear_accuracy(synthetic: Tensor, real: Tensor) -> float:
    """Return the balanced accuracy of linear discriminant analysis on N x P x C tokens.

    It is fitted to each half of the frames in turn, and tested on the other. The halves are not
    shuffled, because neighbouring frames of a video are nearly the same.
    """
    halves = [
        [part.flatten(0, 1).double() for part in each.tensor_split(2)] for each in (synthetic, real)
    ]
    first, second = zip(*halves, strict=True)
    return (_fit_and_test(first, second) + _fit_and_test(second, first)) / 2


def _fit_and_test(fitted: tuple[Tensor, ...], tested: tuple[Tensor, ...]) -> float:
    synthetic_mean, real_mean = (tokens.mean(dim=0) for tokens in fitted)
    covariance = (fitted[0].T.cov() + fitted[1].T.cov()) / 2
    covariance.diagonal().add_(RIDGE * covariance.diagonal().mean() + 1e-12)
    direction = torch.linalg.solve(covariance, real_mean - synthetic_mean)
    middle = (synthetic_mean + real_mean) / 2
    false_alarms, hits = (((tokens - middle) @ direction > 0).double().mean() for tokens in tested)
    return float(1 - false_alarms + hits) / 2


def _levels(network: DepthNetwork, batch: Batch) -> list[Tensor]:
    found = [
        token_levels(network, *network.encode(image, rays, len(image)))
        for image, rays in zip(batch.image.split(AT_ONCE), batch.rays.split(AT_ONCE), strict=True)
    ]
    return [torch.cat(parts) for parts in zip(*found, strict=True)]

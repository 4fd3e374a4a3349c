"""Scores and pictures of a network in training, through the path that inference takes."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from mde_core.evaluation.run import score_sources
from mde_core.model.card import ModelCard
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.pipeline.outputs.preview import colourise
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.train.data.batch import Batch
from mde_core.train.data.datasets import Data
from mde_core.train.data.samples import Samples
from mde_core.train.monitor import Review
from mde_core.utils.arrays import Array
from mde_core.utils.files.images import write_image


def validate(
    network: nn.Module, card: ModelCard, data: Data, is_last: bool, folder: Path
) -> Review:
    # Validation may use any scope, also one that the finished model will refuse.
    estimator = DepthEstimator(TorchBackend(network, card.for_any_scope()), steady=False)
    overall, mask, boundary = score_sources(estimator, data.validation.sources)
    scores = overall._asdict() | {"boundary_rmse_mm": boundary.rmse_mm}
    if not np.isnan(mask.d1):
        scores |= {f"mask_{name}": value for name, value in mask._asdict().items()}
    text = f"validation {overall}"
    if is_last and data.held_out.sources:
        held_out = score_sources(estimator, data.held_out.sources).overall
        scores |= {f"val_real_{name}": value for name, value in held_out._asdict().items()}
        text += f"; val_real {held_out}"
    shown = {"validation": data.validation, "unlabelled": data.real}
    sheets = {name: _sheet(network, card, each) for name, each in shown.items() if len(each)}
    for name, sheet in sheets.items():
        write_image(folder / "samples" / f"{name}.jpg", sheet)
    # Logs get shared, so they show the depth without the frames.
    return Review(scores, {name: sheet[card.input_size :] for name, sheet in sheets.items()}, text)


@torch.no_grad()
def _sheet(network: nn.Module, card: ModelCard, samples: Samples) -> Array:
    """Return rows of frames, their predicted depth and, if they have them, their labels."""
    records = samples.examples()
    batch = Batch.of(records, next(network.parameters()).device)
    depths = [np.where(records["valid"], network(batch.image, batch.rays)[0].cpu().numpy(), np.nan)]
    if records["depth"].shape == records["valid"].shape:
        depths.append(records["depth"].astype(np.float32))
    rows = [colourise(np.hstack([*depth]), card.max_depth) for depth in depths]
    return np.vstack([np.hstack([*records["image"]]), *rows])

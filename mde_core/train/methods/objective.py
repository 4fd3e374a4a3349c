"""Every row of the paper's table, as a choice of loss terms."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from mde_core.model.network import DepthNetwork
from mde_core.train.data.batch import Batch
from mde_core.train.methods import alignment, repaired
from mde_core.train.methods.deviation import deviation_loss
from mde_core.train.methods.histograms import matched
from mde_core.train.methods.losses import (
    depth_loss,
    instrument_loss,
    invariance_loss,
    screening_loss,
)
from mde_core.train.recipe import Adaptation, Loss


class Objective(nn.Module):
    """Each term's gradient reaches only what it is to train, so one backward pass serves all."""

    freezes_norms = False  # Small batches of a few patients would spoil their statistics.

    def __init__(
        self, network: DepthNetwork, max_depth: float, loss: Loss, adaptation: Adaptation
    ) -> None:
        super().__init__()
        self.network, self._max_depth = network, max_depth
        self._loss, self._adaptation = loss, adaptation
        self.discriminator: nn.Module | None = None
        if adaptation.adversarial and adaptation.repaired:
            self.discriminator = repaired.Discriminators(network)
        elif adaptation.adversarial:
            self.discriminator = alignment.Discriminator(network.latent_width)
        if adaptation.separate_encoder:
            # DFA: a fixed copy reads the synthetic frames, and only the encoder learns.
            self.source = deepcopy(network.requires_grad_(False))
            for weight in network.encoder_parameters():
                weight.requires_grad_()

    def train(self, mode: bool = True) -> "Objective":
        super().train(mode)
        for layer in self.network.modules() if self.freezes_norms else ():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.eval()
        return self

    def forward(self, synthetic: Batch, real: Batch | None = None) -> dict[str, Tensor]:
        """The weighted terms."""
        if real is not None and self._adaptation.match_histograms:
            synthetic = matched(synthetic, real)
        if real is None or not self._adaptation.encodes_real:
            return self._supervised(self.network(synthetic.image, synthetic.rays), synthetic)
        if self._adaptation.separate_encoder:
            fixed = self.source.eval().encode(synthetic.image, synthetic.rays, decoded=0)[1]
            return self._aligning(fixed, self.network.encode(real.image, real.rays, decoded=0)[1])
        count = len(synthetic.image)
        # Real frames stop at the encoder, unless they have been labelled.
        decoded = count + len(real.image) if self._adaptation.has_labels else count
        rays = torch.cat([synthetic.rays, real.rays])
        mapped = 2 * count if self._adaptation.repaired else decoded
        features, latent = self.network.encode(
            torch.cat([synthetic.image, real.image]), rays, mapped
        )
        outputs = self.network.decode([each[:decoded] for each in features], rays[:decoded])
        terms = self._supervised(tuple(each[:count] for each in outputs), synthetic)
        if self._adaptation.has_labels:
            # Each frame counts as much as a labelled view.
            weight = self._adaptation.frames_per_view
            terms["distillation"] = weight * self._depth_loss(outputs[0][count:], real)
        if self._adaptation.repaired:
            levels = repaired.token_levels(self.network, features, latent)
            return terms | repaired.terms(self.discriminator, levels, self._adaptation)
        return terms | self._aligning(latent[:count], latent[count:])

    def _supervised(self, outputs: tuple[Tensor, ...], batch: Batch) -> dict[str, Tensor]:
        terms = {"supervised": self._depth_loss(outputs[0], batch)}
        if weight := self._loss.invariance:
            terms["invariance"] = weight * invariance_loss(outputs[0], batch.depth, self._max_depth)
        if len(outputs) > 1:
            terms["uncertainty"] = deviation_loss(outputs, batch.depth, self._max_depth)
        if batch.unusable is not None:
            instrument, *kinds, _ = outputs[3:]
            terms["screening"] = screening_loss(kinds, batch.unusable)
            # With no labels, all is unknown: the term must still be there for other processes.
            labels = -torch.ones_like(instrument) if batch.instrument is None else batch.instrument
            terms["instrument"] = instrument_loss(instrument, labels)
        return terms

    def _depth_loss(self, depth: Tensor, batch: Batch) -> Tensor:
        return depth_loss(depth, batch.depth, self._max_depth, self._loss)

    def _aligning(self, synthetic: Tensor, real: Tensor) -> dict[str, Tensor]:
        terms, weights = {}, self._adaptation
        if (judge := self.discriminator) is not None:
            terms["discriminator"] = alignment.discriminator_loss(judge, synthetic, real)
            terms["adversarial"] = weights.adversarial * alignment.adversarial_loss(judge, real)
        if weights.consistency:
            terms["consistency"] = weights.consistency * alignment.consistency_loss(synthetic, real)
        return terms

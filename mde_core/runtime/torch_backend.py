"""Networks in torch, in fp32: the reference that other backends are checked against."""

import torch
from torch import nn

from mde_core.model.card import ModelCard
from mde_core.runtime.backend import CPU
from mde_core.runtime.network import Outputs
from mde_core.runtime.reference import Reference
from mde_core.utils.arrays import Array


class TorchBackend:
    name = "torch"
    reference: Reference | None = None

    def __init__(self, network: nn.Module, card: ModelCard) -> None:
        self.card = card
        self._network = network
        self._device = next(network.parameters()).device
        self.device = CPU if self._device.type == "cpu" else str(self._device)

    @torch.inference_mode()
    def __call__(self, image: Array, rays: Array) -> Outputs:
        inputs = (torch.from_numpy(array)[None].to(self._device) for array in (image, rays))
        return tuple(each.cpu().numpy()[0] for each in self._network(*inputs))

"""A weighted layer in int8, which exports as the symmetric Q and DQ nodes that runtimes fuse."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

LEVELS = 127
# Without VNNI, x86 adds pairs of products in 16 bits, which full-range weights would overflow.
WEIGHT_LEVELS = 63


class Int8Conv(nn.Module):
    """Each input channel has a gain and an offset of its own, so that outliers cost no levels.

    A linear layer becomes a 1 x 1 convolution, since OpenVINO runs that at twice the speed.
    """

    gain: Tensor
    offset: Tensor
    levels: Tensor
    steps: Tensor
    bias: Tensor

    def __init__(self, like: nn.Linear | nn.Conv2d, **tensors: Tensor) -> None:
        super().__init__()
        self.gives_tokens = isinstance(like, nn.Linear)
        self._geometry: Any = () if isinstance(like, nn.Linear) else (like.stride, like.padding)
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs, channels = map(int, self.levels.shape[:2])
        if inputs.ndim == 3:
            maps = rounded(inputs * self.gain + self.offset).reshape(1, 1, -1, channels)
            maps = maps.permute(0, 3, 1, 2)
        else:
            maps = rounded(inputs * self.gain[:, None, None] + self.offset[:, None, None])
        weight = _Dequantise.apply(self.levels, self.steps)
        maps = functional.conv2d(maps, weight, self.bias, *self._geometry)
        return maps.permute(0, 2, 3, 1).reshape(1, -1, outputs) if self.gives_tokens else maps


def rounded(values: Tensor) -> Tensor:
    return _Round.apply(values)


class _Round(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        return values.round().clamp_(-LEVELS - 1, LEVELS)

    @staticmethod
    def symbolic(graph: Any, values: Any) -> Any:
        step = graph.op("Constant", value_t=torch.tensor(1.0))
        zero = graph.op("Constant", value_t=torch.tensor(0, dtype=torch.int8))
        levels = graph.op("QuantizeLinear", values, step, zero)
        return graph.op("DequantizeLinear", levels, step, zero)


class _Dequantise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, levels: Tensor, steps: Tensor) -> Tensor:
        return levels * steps[:, None, None, None]

    @staticmethod
    def symbolic(graph: Any, levels: Any, steps: Any) -> Any:
        return graph.op("DequantizeLinear", levels, steps, axis_i=0)

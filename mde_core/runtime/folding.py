"""A network as it is deployed: for one frame, with every constant folded into its weights."""

import copy
import math
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from mde_core.model.vit import HEAD_WIDTH, Block, Encoder, as_tokens
from mde_core.runtime.sparse import Pattern


class Attention(nn.Module):
    """Self-attention in the form that runtimes fuse, over all tokens or a pattern of them."""

    def __init__(self, qkv: nn.Linear) -> None:
        super().__init__()
        self._width = qkv.in_features
        qkv.weight[: self._width] /= math.sqrt(HEAD_WIDTH)
        qkv.bias[: self._width] /= math.sqrt(HEAD_WIDTH)
        self.qkv: nn.Module = qkv
        self.pattern: Pattern | None = None

    def forward(self, tokens: Tensor) -> Tensor:
        qkv, pattern, heads = self.qkv(tokens), self.pattern, self._width // HEAD_WIDTH
        if pattern:
            # Picking rows of one head each also splits and transposes, in a single copy.
            rows, head = qkv.reshape(-1, HEAD_WIDTH), torch.arange(heads)[:, None]
            chosen = enumerate((pattern.queries, pattern.keys, pattern.keys))
            parts = [rows[(3 * token[:, None] + part) * heads + head] for part, token in chosen]
        else:
            shape = (1, -1, heads, HEAD_WIDTH)
            parts = [part.reshape(shape).transpose(1, 2) for part in qkv.split(self._width, dim=2)]
        attended = _attention(pattern.bias if pattern else None, *parts)
        attended = attended.transpose(1, 2).reshape(1, -1, self._width)
        return attended[:, pattern.places] if pattern else attended


def _attention(bias: Tensor | None, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if not torch.onnx.is_in_onnx_export():
        return functional.scaled_dot_product_attention(query, key, value, bias, scale=1.0)
    # Exported, the fused form comes with guards that keep runtimes from fusing it again.
    scores = query @ key.transpose(2, 3)
    return (scores if bias is None else scores + bias).softmax(dim=-1) @ value


def folded(network: nn.Module) -> nn.Module:
    """A copy that gives the same depth."""
    network = copy.deepcopy(network).requires_grad_(False)
    for parent in list(network.modules()):
        if isinstance(parent, nn.Sequential) and isinstance(parent[-1], nn.BatchNorm2d):
            parent[0], parent[1] = fuse_conv_bn_eval(*parent), nn.Identity()
        if isinstance(encoder := getattr(parent, "encoder", None), Encoder):
            parent.encoder = FoldedEncoder(encoder)
    return network.eval()


class FoldedBlock(nn.Module):
    def __init__(self, block: Block) -> None:
        super().__init__()
        for layer, scale in ((block.proj, block.scale1), (block.fc2, block.scale2)):
            layer.weight.mul_(scale[:, None])
            layer.bias.mul_(scale)
        self.norm1, self.attention, self.proj = block.norm1, Attention(block.qkv), block.proj
        self.norm2 = block.norm2
        self.fc1: nn.Module = block.fc1
        self.fc2: nn.Module = block.fc2

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.proj(self.attention(self.norm1(tokens)))
        return tokens + self.fc2(functional.gelu(self.fc1(self.norm2(tokens))))


class FoldedEncoder(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.side, self._taps = encoder.side, encoder.taps
        self.patches, self.norm = encoder.patches, encoder.norm
        self.patches.weight /= 255 * encoder.deviation[:, None, None]
        offsets = self.patches.weight * 255 * encoder.mean[:, None, None]
        self.patches.get_parameter("bias").sub_(offsets.sum(dim=(1, 2, 3)))
        self.class_token, self.positions = encoder.class_token, encoder.positions
        self.blocks = nn.ModuleList(FoldedBlock(cast(Block, block)) for block in encoder.blocks)

    def forward(
        self, image: Tensor, decoded: int, hint: Tensor | None = None
    ) -> tuple[list[Tensor], Tensor]:
        patches = self.patches(image.float().permute(0, 3, 1, 2))
        tokens = as_tokens(patches, hint, self.class_token) + self.positions
        maps = []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in self._taps:
                grid = self.norm(tokens[:, 1:]).reshape(1, self.side, self.side, -1)
                maps.append(grid.permute(0, 3, 1, 2))
        return maps, self.norm(tokens[:, 0])

"""Attention over a coarse map, so that each patch of wall is judged against all the others."""

from torch import Tensor, nn
from torch.nn import functional

from mde_core.model.silent import silent

HEADS = 4


class ContextBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.proj = nn.Linear(width, 3 * width), silent(nn.Linear(width, width))
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), silent(nn.Linear(4 * width, width))
        self._head_width = width // HEADS

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self.qkv(self.norm1(tokens)).reshape(
            tokens.shape[0], -1, 3, HEADS, self._head_width
        )
        query, key, value = parts.permute(2, 0, 3, 1, 4).unbind()
        weights = (query * self._head_width**-0.5 @ key.transpose(2, 3)).softmax(dim=3)
        tokens = tokens + self.proj((weights @ value).transpose(1, 2).flatten(2))
        return tokens + self.fc2(functional.relu(self.fc1(self.norm2(tokens))))


class Context(nn.Module):
    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.place = silent(nn.Linear(4, width))
        self.blocks = nn.Sequential(*(ContextBlock(width) for _ in range(blocks)))
        self.scale_head = silent(nn.Linear(width, 1))

    def forward(self, maps: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The new maps, and a change of log scale. `places` has four numbers for each cell."""
        tokens = self.blocks(_tokens(maps) + self.place(4 * _tokens(places)))
        return tokens.transpose(1, 2).reshape(maps.shape), 0.2 * self.scale_head(tokens.mean(dim=1))


def _tokens(maps: Tensor) -> Tensor:
    return maps.flatten(2).transpose(1, 2)

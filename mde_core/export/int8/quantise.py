"""Takes as many short cuts as the depth allows: int8 layers first, and then sparse attention."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from torch import nn

from mde_core.export.int8.fit import fit_layer
from mde_core.export.int8.layer import Int8Conv
from mde_core.export.int8.statistics import InputStatistics, Weighted
from mde_core.model.card import ModelCard
from mde_core.runtime.folding import FoldedBlock, FoldedEncoder
from mde_core.runtime.reference import Reference
from mde_core.runtime.sparse import Pattern, pattern_for
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.runtime.views import Views
from mde_core.utils.progress import Progress

# Shares of int8's limit that may be spent. The rest is the margin for other frames.
FOR_LAYERS, IN_ALL = 0.6, 0.8
FEWEST_CHANNELS = 16  # The first and last layers are cheap, and pass on all of their error.
FEWEST_PATCHES_ACROSS = 24  # Below this, attention is cheap, and neighbours are not alike.

ShortCut = Callable[[bool], None]  # Turns it on or off.


def quantise(
    network: nn.Module,
    card: ModelCard,
    views: Views,
    trials: Sequence[Reference],
    progress: Progress,
) -> Iterator[str]:
    """Changes a folded network in place, fitting on `views`, and says what it did.

    If the result fails on other frames, the next one is more careful.
    """
    backend = TorchBackend(network, card)

    def within(share: float) -> bool:
        return all(trial.compare(backend).share_of_limit("int8") <= share for trial in trials)

    layers = _int8_layers(network, _observe(network, backend, views, progress))
    taken = _take_most(layers, partial(within, FOR_LAYERS), "int8 layers", progress)
    blocks = _sparse_attention(network)
    sparse = _take_most(blocks, partial(within, IN_ALL), "blocks with sparse attention", progress)
    for block in network.modules():
        # Between two convolutions, the runtime can fuse the activation and the rounding.
        if isinstance(block, FoldedBlock) and {type(block.fc1), type(block.fc2)} == {Int8Conv}:
            block.fc1.gives_tokens = False  # type: ignore[assignment]
    for count in sorted({sparse, sparse // 2, 0}, reverse=True):
        _take(blocks, count)
        attention = f", and {count} of {len(blocks)} blocks attend sparsely" if blocks else ""
        yield f"{taken} of {len(layers)} layers are int8{attention}"


def _take(cuts: list[ShortCut], count: int) -> None:
    for index, cut in enumerate(cuts):
        cut(index < count)


def _take_most(cuts: list[ShortCut], holds: Callable[[], bool], what: str, say: Progress) -> int:
    """The short cuts come safest first, and as many stay on as `holds` allows."""

    def fails(count: int) -> bool:
        say(f"trying {count} {what}")
        _take(cuts, count)
        return not holds()

    count = len(cuts)
    if count and fails(count):
        count = bisect_left(range(1, count), True, key=fails)
    _take(cuts, count)
    return count


def _observe(
    network: nn.Module, backend: TorchBackend, views: Views, progress: Progress
) -> dict[str, InputStatistics]:
    layers = _eligible(network)
    seen = {name: InputStatistics(layer) for name, layer in layers.items()}
    hooks = [layer.register_forward_pre_hook(seen[name]) for name, layer in layers.items()]
    for index in range(len(views)):
        progress(f"calibrating: frame {index + 1} of {len(views)}")
        backend(views.image[index], views.rays[index])
    for hook in hooks:
        hook.remove()
    return seen


def _eligible(network: nn.Module) -> dict[str, Weighted]:
    return {
        name: layer
        for name, layer in network.named_modules()
        if isinstance(layer, Weighted)
        and (isinstance(layer, nn.Conv2d) or ".blocks." in name)
        and min(layer.weight.shape[:2]) >= FEWEST_CHANNELS
    }


def _int8_layers(network: nn.Module, seen: dict[str, InputStatistics]) -> list[ShortCut]:
    def switch(name: str, exact: nn.Module, fitted: nn.Module, on: bool) -> None:
        network.set_submodule(name, fitted if on else exact)

    errors: dict[ShortCut, float] = {}
    for name, layer in _eligible(network).items():
        fitted, error = fit_layer(layer, seen.pop(name))
        errors[partial(switch, name, layer, fitted)] = error
    return sorted(errors, key=errors.__getitem__)


def _sparse_attention(network: nn.Module) -> list[ShortCut]:
    def switch(block: nn.Module, pattern: Pattern, on: bool) -> None:
        block.get_submodule("attention").pattern = pattern if on else None  # type: ignore[assignment]

    encoder = next((each for each in network.modules() if isinstance(each, FoldedEncoder)), None)
    if encoder is None or encoder.side < FEWEST_PATCHES_ACROSS:
        return []
    side, depth = encoder.side, len(encoder.blocks)
    return [
        partial(switch, encoder.blocks[index], pattern_for(side, index, depth))
        for index in reversed(range(depth))
    ]

"""Networks as safetensors files, which carry their card and can run no code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from mde_core.model.card import CARD_KEY, ModelCard, TranslatorCard, require_model_file
from mde_core.model.compact import CompactNet
from mde_core.model.dpt import VitDpt
from mde_core.model.generator import Generator, Translated
from mde_core.model.network import DepthNetwork
from mde_core.utils.errors import ModelError
from mde_core.utils.files.folders import atomic_path

TRANSLATOR_KEY = "mde_translator_1"  # The number is the format's version.


def build_network(card: ModelCard) -> DepthNetwork:
    if card.architecture == "compact":
        return CompactNet(
            card.attention_blocks,
            card.uncertainty,
            card.recognition,
            card.vit_blocks,
            card.input_size,
        )
    takes_rays = card.view == "equidistant"
    return VitDpt(card.architecture, card.input_size, card.max_depth, takes_rays, card.uncertainty)


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    stored = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with atomic_path(path) as partial:
        partial.write_bytes(save(stored, metadata))


def save_network(path: Path, network: nn.Module, card: ModelCard) -> None:
    save_tensors(path, network.state_dict(), {CARD_KEY: card.to_json()})


def read_model(path: Path) -> tuple[dict[str, Tensor], ModelCard]:
    card = card_of(path)
    with _explaining_failure(path):
        return load_file(path), card


def card_of(path: Path) -> ModelCard:
    with _reading(path) as notes:
        return ModelCard.from_json(notes.get(CARD_KEY), path)


def load_network(path: Path) -> tuple[nn.Module, ModelCard]:
    tensors, card = read_model(path)
    card.require_metres()
    network: nn.Module = build_network(card)
    if card.translator:
        network = Translated(Generator(card.translator), network)
    with _explaining_failure(path):
        network.load_state_dict(tensors)
    return network.eval(), card


def save_translator(path: Path, generator: Generator) -> None:
    card = msgspec.json.encode(generator.card).decode()
    save_tensors(path, generator.state_dict(), {TRANSLATOR_KEY: card})


def load_translator(path: Path) -> Generator:
    with _reading(path) as notes:
        if TRANSLATOR_KEY not in notes:
            raise ModelError(f"{path} is not a translator from this release's mde translate train")
        generator = Generator(msgspec.json.decode(notes[TRANSLATOR_KEY], type=TranslatorCard))
        generator.load_state_dict(load_file(path))
    return generator.eval()


@contextmanager
def _reading(path: Path) -> Iterator[dict[str, str]]:
    """Gives the file's metadata."""
    require_model_file(path)
    with _explaining_failure(path), safe_open(path, "pt") as file:
        yield file.metadata() or {}


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, RuntimeError, OSError, msgspec.DecodeError) as error:
        reason = " ".join(str(error).split())[:200]
        raise ModelError(f"{path} is cut short or is not a model: {reason}") from error

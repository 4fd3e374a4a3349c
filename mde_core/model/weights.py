"""Networks as safetensors files, which carry their card and can run no code."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from mde_core.errors import ModelError
from mde_core.io.files import atomic_path
from mde_core.model.card import CARD_KEY, ModelCard
from mde_core.model.compact import CompactNet


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    stored = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with atomic_path(path) as partial:
        partial.write_bytes(save(stored, metadata))


def save_network(path: Path, network: nn.Module, card: ModelCard) -> None:
    save_tensors(path, network.state_dict(), {CARD_KEY: card.to_json()})


def load_network(path: Path) -> tuple[nn.Module, ModelCard]:
    if not path.is_file():
        raise ModelError(f"{path}: no such model file")
    try:
        with safe_open(path, "pt") as file:
            card = ModelCard.from_json((file.metadata() or {}).get(CARD_KEY), path)
        network = CompactNet()
        network.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError, OSError) as error:
        raise ModelError(f"{path} is cut short or is not a model: {str(error)[:200]}") from error
    return network.eval(), card

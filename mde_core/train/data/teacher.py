"""The model that labels unlabelled frames."""

from pathlib import Path

import torch

from mde_core.model.weights import load_network
from mde_core.runtime.backend import Backend
from mde_core.runtime.choice import load_backend
from mde_core.runtime.model_files import model_file
from mde_core.runtime.torch_backend import TorchBackend


def load_teacher(path: Path) -> Backend:
    """As it is stored, with nothing compiled: the labels must not depend on what is installed."""
    teacher: Backend
    if (path := model_file(path)).suffix.lower() == ".safetensors":
        network, card = load_network(path)
        teacher = TorchBackend(network.to("cuda" if torch.cuda.is_available() else "cpu"), card)
    else:
        teacher = load_backend(path, "openvino")
    teacher.card.require_airway_scale()
    return teacher

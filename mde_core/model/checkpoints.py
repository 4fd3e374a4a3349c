"""Reads other projects' weights: a file, a `transformers` folder or a hub name."""

import argparse
import os
import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from mde_core.model.vit import IMAGENET
from mde_core.utils.errors import ModelError
from mde_core.utils.files.text import read_text

SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt")
Settings = TypeVar("Settings")
Colour = tuple[float, float, float]


class Backbone(msgspec.Struct):
    out_indices: tuple[int, ...] = ()  # Counted from 1.


class Config(msgspec.Struct):
    """What matters of a `transformers` folder's `config.json`."""

    model_type: str | None = None  # None in the files of other libraries.
    depth_estimation_type: str = "relative"
    max_depth: float | None = None
    backbone_config: Backbone | None = None


class Preprocessor(msgspec.Struct):
    image_mean: Colour = IMAGENET[0]
    image_std: Colour = IMAGENET[1]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    tensors: dict[str, Tensor]
    config: Config | None = None
    preprocessor: Preprocessor | None = None


def read_checkpoint(source: str) -> Checkpoint:
    path = Path(source).expanduser()
    if path.is_file():
        return Checkpoint(path.stem, _read_tensors(path))
    if path.is_dir():
        return _read_folder(path, path.resolve().name)
    # A mistyped path must not be sent to the hub.
    is_path = path.suffix.lower() in SUFFIXES or path.parent.is_dir()
    if is_path or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise ModelError(f"{source}: no such file or folder (a hub name reads owner/model)")
    return _read_folder(_download(source), path.name)


def _download(name: str) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=["*.json", "*.safetensors", "*.pth"]))
    except Exception as error:  # Its HTTP library's errors have no base in common with its own.
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(f"{name} is no file here, and its download failed: {reason}") from error


def _read_folder(folder: Path, name: str) -> Checkpoint:
    by_suffix = (sorted(folder.glob(f"[!.]*{suffix}")) for suffix in SUFFIXES)
    files = next(filter(None, by_suffix), [])
    shards = all(re.search(r"-\d+-of-\d+$", file.stem) for file in files)
    if not files or (len(files) > 1 and not shards):
        raise ModelError(f"{folder} holds {len(files)} weight files; name the one to import")
    tensors = {key: tensor for file in files for key, tensor in _read_tensors(file).items()}
    config = _read_json(folder / "config.json", Config)
    preprocessor = _read_json(folder / "preprocessor_config.json", Preprocessor)
    return Checkpoint(name, tensors, config if config and config.model_type else None, preprocessor)


def _read_json(path: Path, kind: type[Settings]) -> Settings | None:
    try:
        return msgspec.json.decode(read_text(path), type=kind) if path.is_file() else None
    except msgspec.DecodeError as error:
        raise ModelError(f"{path}: {error}") from error


def _read_tensors(path: Path) -> dict[str, Tensor]:
    content: Any
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        # Training scripts often store their arguments, which are plain data.
        with torch.serialization.safe_globals([argparse.Namespace]):
            content = torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"{path} is not a checkpoint of tensors and plain data, so it was not opened"
        ) from error
    except (SafetensorError, RuntimeError, EOFError, LookupError, ValueError, OSError) as error:
        raise ModelError(f"{path} is cut short or is not a checkpoint") from error
    for wrapper in ("model", "state_dict"):
        if isinstance(content, dict) and wrapper in content:
            content = content[wrapper]
    if not isinstance(content, dict) or not all(map(torch.is_tensor, content.values())):
        raise ModelError(f"{path} holds no named tensors, at its top or under `model`")
    return content

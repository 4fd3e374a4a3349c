"""A training run's folder: its recipe, log, resumable state and model."""

import json
import shutil
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import nn

from mde_core.errors import InputError
from mde_core.io.files import require_empty
from mde_core.model.weights import save_tensors
from mde_core.train.optimizer import Optimizer
from mde_core.train.recipe import Recipe

STATE_VERSION = 1


class Run:
    def __init__(self, folder: Path, recipe: Recipe) -> None:
        """Start a run in an empty folder, or take up an unfinished run of the same recipe."""
        self.model = folder / "model.safetensors"
        self.cache = folder / "cache"
        self._state = folder / "state.safetensors"
        self._log = folder / "log.jsonl"
        record = folder / "recipe.yaml"
        if self.model.exists():
            raise InputError(f"{folder} holds a finished run; choose another --out")
        if self._state.exists():
            if msgspec.yaml.decode(record.read_bytes(), type=Recipe) != recipe:
                raise InputError(f"{folder} holds a run of another recipe; resume it with {record}")
            return
        if not record.exists():
            require_empty(folder)
        folder.mkdir(parents=True, exist_ok=True)
        record.write_bytes(msgspec.yaml.encode(recipe))

    def save(self, step: int, data: str, network: nn.Module, optimizer: Optimizer) -> None:
        """`data` is the training set's fingerprint."""
        tensors = {**network.state_dict(), **dict(optimizer.state())}
        notes = {"format_version": str(STATE_VERSION), "step": str(step), "data": data}
        save_tensors(self._state, tensors, notes)

    def restore(self, data: str, network: nn.Module, optimizer: Optimizer) -> int:
        """Load the last saved state, if there is one, and return the steps already done."""
        if not self._state.exists():
            return 0
        try:
            with safe_open(self._state, "pt") as file:
                notes = file.metadata()
        except SafetensorError as error:
            raise InputError(f"{self._state} is damaged; remove it to start again") from error
        if int(notes["format_version"]) > STATE_VERSION:
            raise InputError(f"{self._state} is from a newer release; upgrade mde_ros")
        if notes["data"] != data:
            self.log(step=int(notes["step"]), note="resumed on changed training files")
        tensors = load_file(self._state)
        network.load_state_dict({name: tensors.pop(name) for name in network.state_dict()})
        optimizer.load_state(tensors)
        return int(notes["step"])

    def log(self, **entry: object) -> None:
        with self._log.open("a") as file:
            print(json.dumps(entry), file=file)

    def drop_cache(self) -> None:
        shutil.rmtree(self.cache)

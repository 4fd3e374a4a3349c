"""The .engine file: TensorRT's plan in a zip archive, whose checksums show any damage."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import msgspec

from mde_core.model.card import ModelCard
from mde_core.runtime.reference import Reference
from mde_core.utils.errors import ModelError
from mde_core.utils.files.folders import atomic_path

CARD, BUILD, REFERENCE, PLAN = "card.json", "build.json", "reference.npz", "plan"


class Build(msgspec.Struct, frozen=True):
    tensorrt: str
    gpu: str | None  # None if there was none, and so no check.


@dataclass(frozen=True)
class Engine:
    card: ModelCard
    build: Build
    reference: Reference
    plan: bytes

    def require_fit(self, here: Build) -> None:
        """TensorRT only warns about another GPU, and may then give wrong numbers."""
        for built, found in ((self.build.tensorrt, here.tensorrt), (self.build.gpu, here.gpu)):
            if built not in (None, found):
                raise ModelError(
                    f"the engine was built for {built}, and this machine has {found}; run mde "
                    "build-engine here"
                )

    def save(self, path: Path) -> None:
        with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            archive.writestr(CARD, self.card.to_json())
            archive.writestr(BUILD, msgspec.json.encode(self.build))
            archive.writestr(REFERENCE, self.reference.to_bytes())
            archive.writestr(PLAN, self.plan)

    @classmethod
    def read(cls, path: Path) -> "Engine":
        try:
            with zipfile.ZipFile(path) as archive:
                return cls(
                    ModelCard.from_json(archive.read(CARD).decode(), path),
                    msgspec.json.decode(archive.read(BUILD), type=Build),
                    Reference.from_bytes(archive.read(REFERENCE), path),
                    archive.read(PLAN),
                )
        except (zipfile.BadZipFile, KeyError, EOFError, ValueError, msgspec.DecodeError) as error:
            raise ModelError(
                f"{path} is cut short or damaged, or did not come from mde build-engine"
            ) from error

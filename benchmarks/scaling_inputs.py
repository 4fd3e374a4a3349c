"""Simulated inputs for `scaling.py`. Each is made when first asked for, and then kept."""

import os
import shutil
import sys
from itertools import chain, cycle, islice
from pathlib import Path

import cv2
import numpy as np
from bag_speed import write_bag

from mde_core import FieldOfView
from mde_core.cli.main import main as mde
from mde_core.io.sources import sequence
from mde_core.sim.scope import Scope
from mde_core.utils.files.images import list_images, read_rgb

sys.path.append(str(Path(__file__).parents[1] / "test"))
from boards import filmed, printed
from factories import save_video

SIZES = {"720p": (1280, 720), "4K": (3840, 2160)}
FLIGHT = 30  # Views, which longer videos run through back and forth.


class Inputs:
    def __init__(self, folder: Path, seed: int) -> None:
        self._folder, self._seed = folder.resolve() / str(seed), seed

    def __getitem__(self, name: str) -> Path:
        """`video_4K_60` is made by `_video(path, "4K", "60")`."""
        kind, *details = name.split("_")
        suffix = {"board": ".mp4", "video": ".mp4", "ct": ".nii.gz", "vit": ".safetensors"}
        path = self._folder / (name + {**suffix, "onnx": ".onnx"}.get(kind, ""))
        if not path.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            getattr(self, f"_{kind}")(path, *details)
        return path

    def _mde(self, *words: object) -> None:
        if mde([str(word) for word in words]):
            raise SystemExit(1)

    def _flight(self, path: Path, size: str) -> None:
        look = ["--size", "{}x{}".format(*SIZES[size]), "--seed", self._seed]
        self._mde("render", "--out", path, "--frames", FLIGHT if size == "720p" else 6, *look)

    def _bag(self, path: Path, size: str, count: str) -> None:
        write_bag(path, self[f"flight_{size}"], int(count), True, "mcap")

    def _video(self, path: Path, size: str, count: str) -> None:
        images = list_images(self["flight_720p"] / sequence.IMAGES)
        frames = [cv2.resize(read_rgb(image), SIZES[size]) for image in images]
        save_video(path, islice(cycle(chain(frames, frames[::-1])), int(count)))

    def _board(self, path: Path, size: str, count: str) -> None:
        scope = Scope.equidistant(*SIZES["720p"], FieldOfView(110), "round")
        views = filmed(printed(), scope.camera, FLIGHT, scope.content, fill=0.8, seed=self._seed)
        frames = [cv2.resize(view, SIZES[size]) for view in views]
        save_video(path, (frames[n * FLIGHT // int(count)] for n in range(int(count))))

    def _ct(self, path: Path, slices: str) -> None:
        """A procedural tree in 512 x 512 int16 slices, which span 350 mm however many they are."""
        import SimpleITK
        from scipy import ndimage

        from mde_core.anatomy.meshes import read_surface

        wall = read_surface(self["flight_720p"] / sequence.SURFACE)
        spacing = np.array([350 / int(slices), 0.7, 0.7])
        points = (wall.sample(8_000_000) - wall.bounds.mean(axis=0))[:, ::-1] * 1e3
        shell = np.zeros((int(slices), 512, 512), bool)
        shell[tuple(np.rint(points / spacing + np.divide(shell.shape, 2)).astype(int).T)] = True
        lumen = np.stack([ndimage.binary_fill_holes(each) for each in shell])
        image = SimpleITK.GetImageFromArray(lumen.astype(np.int16))
        image.SetSpacing(spacing[::-1].tolist())
        SimpleITK.WriteImage(image, str(path))

    def _scattered(self, path: Path, patient: str) -> None:
        seed = self._seed + int(patient)
        self._mde("render", "--out", path, "--scatter", "--frames", 250, "--seed", seed)

    def _views(self, path: Path, count: str, patient: str = "1") -> None:
        """One sequence at 256 px, of links to 250 views."""
        source = self[f"scattered_{patient}"]
        for part in (sequence.IMAGES, sequence.DEPTH, sequence.BOUNDARY):
            (path / part).mkdir(parents=True)
            for number, file in zip(range(int(count)), cycle(list_images(source / part))):
                os.link(file, path / part / f"{number:06d}{file.suffix}")
        shutil.copy(source / sequence.CAMERA, path)

    def _hub(self, path: Path, size: str) -> None:
        from oracles import oracle

        oracle(size).save_pretrained(path)

    def _vit(self, path: Path, size: str) -> None:
        self._mde("import", self[f"hub_{size}"], "--out", path)

    def _onnx(self, path: Path, size: str) -> None:
        self._mde("export", self[f"vit_{size}"], "--out", path)

    def _translator(self, path: Path) -> None:
        small = ["--size", 154, "--width", 16, "--blocks", 5, "--steps", 1]
        self._mde(
            "translate", "train", self["views_500"], self["views_500_2"], "--out", path, *small
        )

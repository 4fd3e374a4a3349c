"""Translates sequence folders. Frames keep their pixel grid, so the labels are copied unchanged."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

from mde_core.geometry.warp import bounding_box
from mde_core.io.depth_unit import UNIT_FILE, unit_file
from mde_core.io.sources import sequence
from mde_core.io.sources.factory import open_sequences
from mde_core.model.generator import Generator, to_levels, to_signed
from mde_core.model.weights import load_translator
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import atomic_folder
from mde_core.utils.files.images import list_images, write_image
from mde_core.view.finder import picture_finder


def translate_folders(translator: Path, root: Path, out: Path) -> int:
    """Mirror the sequences at or below `root` in `out`, and return the number of frames."""
    generator = load_translator(translator).to("cuda" if torch.cuda.is_available() else "cpu")
    sources = open_sequences(root, truth=False)
    if out.resolve().is_relative_to(root.resolve()):
        raise InputError(f"{out} lies inside {root}; choose another --out")
    total = sum(source.count for source in sources)
    with atomic_folder(out) as unfinished, tqdm(desc="translate", total=total, unit="frame") as bar:
        for folder, source in zip(sequence.find_sequences(root), sources, strict=True):
            target = unfinished / folder.relative_to(root)
            _copy_labels(folder, target)
            find_picture = picture_finder()
            for frame in source.read_all():
                if isinstance(frame, InputError):
                    raise frame
                translated = translate_frame(generator, frame.rgb, find_picture(frame.rgb))
                write_image(target / sequence.IMAGES / f"{frame.name}.jpg", translated)
                bar.update()
    return total


@torch.inference_mode()
def translate_frame(generator: Generator, rgb: Array, picture: Array) -> Array:
    """The generator sees the picture at the scale that it learnt on."""
    x, y, width, height = bounding_box(picture)
    box, scale = np.s_[y : y + height, x : x + width], generator.card.size / min(width, height)
    seen = _resized(rgb[box], round(width * scale), round(height * scale))
    signed = to_signed(torch.from_numpy(seen)[None].to(next(generator.parameters()).device))
    levels = to_levels(generator(signed, torch.ones_like(signed[:, :1])))
    result = rgb.copy()
    painted = _resized(levels[0].round().byte().cpu().numpy(), width, height)
    np.copyto(result[box], painted, where=picture[box][..., None])
    return result


def _resized(image: Array, width: int, height: int) -> Array:
    method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=method)


def _copy_labels(folder: Path, target: Path) -> None:
    (target / sequence.IMAGES).mkdir(parents=True)
    for part in (sequence.DEPTH, sequence.BOUNDARY, sequence.MASK):
        labels = sequence.part(folder, part)
        for label in list_images(labels) if labels.is_dir() else ():
            (target / part).mkdir(exist_ok=True)
            shutil.copyfile(label, target / part / label.name)
    if unit := unit_file(sequence.part(folder, sequence.DEPTH), folder):
        shutil.copyfile(unit, target / UNIT_FILE)
    if camera := sequence.camera_file(folder):
        shutil.copyfile(camera, target / sequence.CAMERA)
    for name in (sequence.POSES, sequence.SURFACE):
        if (folder / name).is_file():
            shutil.copyfile(folder / name, target / name)

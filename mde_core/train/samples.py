"""Training samples: labelled frames in the model's view, cached on disk so that steps are cheap."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from mde_core.arrays import Array
from mde_core.camera import Camera
from mde_core.io import sequence
from mde_core.io.images import list_images
from mde_core.view import ModelView, ViewFinder
from mde_core.warp import pixel_map, sample_mask

# Neighbouring labels further apart than this ratio lie on two surfaces.
DEPTH_EDGE = 1.25


class Samples:
    """Frames go through the same `ViewFinder` as they do at inference."""

    def __init__(self, folders: list[Path], size: int, cache_root: Path) -> None:
        self._size = size
        images = [list_images(folder / sequence.IMAGES) for folder in folders]
        self.fingerprint = _fingerprint(folders, images, size)
        cache = cache_root / self.fingerprint
        if not cache.exists():
            self._build(images, cache)
        self._records = np.load(cache / "samples.npy", mmap_mode="r")
        degrees = np.load(cache / "degrees.npy")
        self._usable = np.flatnonzero(degrees)
        self.degrees: Array = degrees[self._usable]

    def __len__(self) -> int:
        return len(self._usable)

    def batch(self, indices: Array) -> tuple[Array, Array, Array]:
        """Images, rays and depth in metres (NaN where unknown)."""
        records = self._records[self._usable[indices]]
        rays = np.empty((len(records), 3, self._size, self._size), np.float32)
        rays[:, 0], rays[:, 1] = records["angle_x"][:, None, :], records["angle_y"][:, :, None]
        rays[:, 2] = records["valid"]
        return np.array(records["image"]), rays, records["depth"].astype(np.float32)

    def _build(self, images: list[list[Path]], cache: Path) -> None:
        side = self._size
        record = np.dtype(
            [
                ("image", np.uint8, (side, side, 3)),
                ("depth", np.float16, (side, side)),
                ("valid", bool, (side, side)),
                ("angle_x", np.float32, (side,)),
                ("angle_y", np.float32, (side,)),
            ]
        )
        unfinished = cache.with_suffix(".partial")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        starts = np.cumsum([0, *map(len, images)])
        count = int(starts[-1])
        records = np.lib.format.open_memmap(unfinished / "samples.npy", "w+", record, (count,))
        degrees = np.zeros(count)  # Stays 0 for a frame with nothing to learn from.

        def fill(paths: list[Path], start: int) -> int:
            camera = Camera.from_yaml(paths[0].parent.parent / sequence.CAMERA)
            find_view, tables = ViewFinder(side), {}
            for index, path in enumerate(paths, start):
                rgb, depth = sequence.read_labelled(path)
                view, has_picture = find_view(rgb, camera)
                if view not in tables:
                    tables = {view: pixel_map(view.camera, view.source)}
                label = _resample_label(depth, view, tables[view])
                angles = view.rays[0, 0], view.rays[1, :, 0]
                records[index] = view.from_frame(rgb), label, view.from_frame.valid, *angles
                degrees[index] = view.degrees * (has_picture and np.isfinite(label).any())
            return len(paths)

        with (
            ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
            tqdm(desc="prepare", total=count, unit="frame") as progress,
        ):
            for done in pool.map(fill, images, starts):
                progress.update(done)
        records.flush()
        np.save(unfinished / "degrees.npy", degrees)
        unfinished.rename(cache)


def _resample_label(depth: Array, view: ModelView, table: Array) -> Array:
    """Interpolate within one surface only. At edges and holes, take the nearest label."""
    known = np.where(view.content & np.isfinite(depth), depth, np.float32(0))
    kernel = np.ones((3, 3), np.uint8)
    smooth = cv2.dilate(known, kernel) < DEPTH_EDGE * cv2.erode(known, kernel)
    nearest = cv2.remap(known, table, None, cv2.INTER_NEAREST)
    linear = cv2.remap(known, table, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    label = np.where(sample_mask(smooth, table), linear, nearest)
    return np.where(label > 0, label, np.nan)


def _fingerprint(folders: list[Path], images: list[list[Path]], size: int) -> str:
    """Changes whenever a file that the samples come from does."""
    digest = hashlib.sha256(str(size).encode())
    for folder, paths in zip(folders, images, strict=True):
        for path in (folder / sequence.CAMERA, *paths, *map(sequence.depth_path, paths)):
            status = path.stat()
            digest.update(f"{path.name} {status.st_size} {status.st_mtime_ns}".encode())
    return digest.hexdigest()[:16]

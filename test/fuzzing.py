"""Damaged and strange input for each parser. `python test/fuzzing.py COUNT` runs it at length."""

import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from factories import LENSES, bordered_frame, make_camera

from mde_core import Camera, Framing, MdeError
from mde_core.geometry.pose_buffer import HandEye
from mde_core.io.messages import fields
from mde_core.io.messages.depth import decode_depth
from mde_core.io.messages.images import ENCODINGS, decode_camera_info, decode_image
from mde_core.io.trajectories.poses import read_poses
from mde_core.model.card import ModelCard
from mde_core.runtime.model_files import BUNDLED_MODEL, read_card
from mde_core.train.recipe import read_recipe
from mde_core.utils.files.images import encode_image
from mde_core.view.finder import ViewFinder

RGB = bordered_frame("none", 32, 24)[0]
WORDS = (
    *("0", "-1", "1e308", "1e-320", "nan", "inf", "-0", "9" * 30, "9" * 5000, "0x10", "1_0", "١"),  # noqa: RUF001
    *(
        "null",
        "true",
        "",
        "[]",
        "{}",
        "[[1], 2]",
        "{a: b}",
        "{[1]: 2}",
        "&a [*a]",
        "*a",
        "[" * 2000,
    ),
    *('"', "'", ":", ",", "#", "\0", "\n", "\r", "\t", "é", "\\ud800", "!!binary x", "? ", "- "),
)
NUMBERS = (0, 1, 2, 3, 24, 32, 8192, 8193, 2**31, 2**32 - 1)
REALS = (0.0, -1.0, 1.0, 1e-300, 1e-6, 1e6, 1e300, np.nan, np.inf)


def pick(options, rng):
    return options[rng.integers(len(options))]


def edited(text, rng):
    parts = re.findall(r"[\w.+-]+|.", text, re.DOTALL)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(parts))
        parts[at] = pick([pick(WORDS, rng)] * 3 + [pick(parts, rng), parts[at] * 2], rng)
    return "".join(parts[: rng.integers(len(parts))] if rng.random() < 0.1 else parts)


def damaged(data, rng):
    data = np.frombuffer(data, np.uint8).copy()
    places = rng.integers(0, min(len(data), pick((40, 200, 10**6), rng)), rng.integers(0, 4))
    data[places] = rng.integers(0, 256, len(places))
    return data[: rng.integers(len(data)) if rng.random() < 0.2 else None].tobytes()


def saved(text, folder, rng):
    data = edited(text, rng).encode()
    (folder / "file").write_bytes(damaged(data, rng) if data and rng.random() < 0.1 else data)
    return folder / "file"


def raw_message(rng, folder):
    encoding = pick([*ENCODINGS, "32FC1", "16UC1", *WORDS[:4]], rng)
    message = SimpleNamespace(height=24, width=32, step=256, is_bigendian=0, encoding=encoding)
    for name in rng.choice(["height", "width", "step", "is_bigendian"], rng.integers(3)):
        setattr(message, name, pick(NUMBERS, rng))
    message.data = rng.bytes(pick((0, 100, 256 * 24, 256 * 36), rng))
    if rng.random() < 0.3:
        return decode_depth(message)
    rgb = decode_image(message)
    assert (rgb.shape, rgb.dtype) == ((message.height, message.width, 3), np.uint8)
    return rgb


def compressed_message(rng, folder):
    grey = RGB[..., 0].astype(np.uint16) * 50
    pixels, suffix = pick([(RGB, ".jpg"), (RGB, ".png"), (grey, ".png"), (RGB, ".tiff")], rng)
    data, label = encode_image(pixels, suffix), pick(["jpeg", "bayer_rggb8; png compressed"], rng)
    if is_depth := rng.random() < 0.4:
        label = f"{pick(['16UC1', '32FC1'], rng)}; compressedDepth {pick(['png', 'rvl', ''], rng)}"
        runs = np.array([32, 24], "<u4").tobytes() + rng.bytes(400)
        data = np.array([0, 110, -109], "<f4").tobytes() + (runs if "rvl" in label else data)
    message = SimpleNamespace(format=label, data=damaged(data, rng))
    return decode_depth(message) if is_depth else decode_image(message)


def camera_info(rng, folder):
    values = fields.camera_info(make_camera(pick([*LENSES], rng), 32, 24)).values
    roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    message = SimpleNamespace(**{"binning_x": 0, "binning_y": 0} | values | {"roi": roi})
    message.k, message.d = list(message.k), list(message.d)
    for _ in range(rng.integers(1, 3)):
        if rng.random() < 0.6:
            numbers = pick((message.k, message.d), rng)
            numbers[rng.integers(len(numbers))] = pick(REALS, rng)
        else:
            owner, name = pick([(roi, n) for n in vars(roi)] + [(message, "binning_x")], rng)
            setattr(owner, pick((name, "width", "height"), rng), pick(NUMBERS, rng))
    view, _ = ViewFinder(32)(RGB, decode_camera_info(message))
    assert np.isfinite(view.rays).all()
    return view.to_frame(np.ones((32, 32), np.float32), 2)


def calibration_file(rng, folder):
    make_camera(pick([*LENSES], rng)).to_yaml(folder / "clean")
    return Camera.from_yaml(saved((folder / "clean").read_text(), folder, rng))


def pose_file(rng, folder):
    text = "# time tx ty tz qx qy qz qw\n0 0.1 0 0 0 0 0 1\n0.5,0.1,0,2e-3,0,0.6,0,0.8\n"
    poses = read_poses(saved(text, folder, rng))
    assert np.isfinite(poses.positions).all()
    assert np.allclose(np.linalg.norm(poses.quaternions, axis=1), 1)


def model_card(rng, folder, text=read_card(BUNDLED_MODEL).to_json()):  # noqa: B008
    return ModelCard.from_json(edited(text, rng), "model").describe()


def recipe(rng, folder):
    name = pick(("bundled", "smoke", "dfa"), rng)
    text = (Path(__file__).parents[1] / f"training/{name}.yaml").read_text()
    overrides = [edited("train.0.simulate.seed=3", rng)] * (rng.random() < 0.2)
    return read_recipe(saved(text, folder, rng), overrides)


def typed_settings(rng, folder):
    if rng.random() < 0.5:
        return Framing.parse(edited("10, 20, 300, 200", rng))
    assert np.isfinite(HandEye.parse(edited("0 0 0.01 0 0.6 0 0.8", rng)).matrix).all()
    return None


PARSERS = (
    raw_message,
    compressed_message,
    camera_info,
    calibration_file,
    pose_file,
    model_card,
    recipe,
    typed_settings,
)


def fuzz(parser, seeds, folder):
    """Counts of "read", "refused", and each other error with the place that raised it."""
    outcomes = Counter()
    for seed in seeds:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)
                parser(np.random.default_rng(seed), folder)
            outcomes["read"] += 1
        except MdeError:
            outcomes["refused"] += 1
        except Exception as error:
            places = [
                f for f in traceback.extract_tb(error.__traceback__) if "mde_core" in f.filename
            ]
            outcomes[f"{error!r:.80} at {places and places[-1]}"] += 1
    return outcomes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for each in PARSERS:
            print(
                each.__name__, dict(fuzz(each, range(int(sys.argv[1])), Path(scratch))), flush=True
            )

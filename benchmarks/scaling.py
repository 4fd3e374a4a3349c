"""Times each command on a usual input and on one ten times its size (docs/performance.md)."""

import argparse
import os
import re
import tempfile
from pathlib import Path

from measuring import measure
from scaling_inputs import Inputs

FRAMES = "720p", "4K"
MODELS = "vits", "vitl"
CUT = "--size 154 --width 16 --blocks 5 --steps 20"
# The case's name, its command, and its two sizes. A size replaces N, and <name> is an input.
CASES = [
    ("`calibrate`, 300 frames", "calibrate <board_N_300> --out out.yaml", FRAMES),
    ("`predict`, 60 frames of video", "predict <video_N_60> --fov 110 --out out", FRAMES),
    ("`predict --bag`, the same", "predict <video_N_60> --fov 110 --bag --out out", FRAMES),
    ("`predict`, views", "predict <views_N> --out out", (500, 5000)),
    ("`extract`, 300 frames", "extract <video_N_300> --fov 110 --out out", FRAMES),
    ("`extract`, frames at 720p", "extract <video_720p_N> --fov 110 --out out", (300, 3000)),
    ("`evaluate`, a bag of 60 frames with truth", "evaluate <bag_N_60> --out out", FRAMES),
    ("`evaluate`, views", "evaluate <views_N> --out out", (500, 5000)),
    ("`render`, 20 views of a CT, by slices", "render <ct_N> --frames 20 --out out", (100, 1000)),
    ("`render`, views", "render --scatter --frames N --out out", (100, 1000)),
    ("`render`, 5 frames", "render --frames 5 --size N --out out", ("1280x720", "3840x2160")),
    (
        "`translate train`, 20 steps, by views",
        f"translate train <views_N> <views_500_2> {CUT} --out out",
        (5000, 50000),
    ),
    (
        "`translate apply`, views",
        "translate apply <translator>/translator.safetensors <views_N> --out out",
        (100, 1000),
    ),
    (
        "`train`, 20 steps of the bundled model, by views",
        "train compact_adapted --out out --set schedule.steps=20 train.0.folder=<views_N> "
        "validation.0.folder=<views_500_2> unlabelled.0.folder=<views_500_3>",
        (5000, 50000),
    ),
    ("`import`", "import <hub_N> --out out.safetensors", MODELS),
    ("`export`", "export <vit_N> --out out.onnx", MODELS),
    ("`build-engine`", "build-engine <onnx_N> --out out.engine", MODELS),
]


def timed(command: str, size: object, inputs: Inputs) -> str:
    words = [
        re.sub(r"<(\w+)>", lambda name: str(inputs[name[1]]), word.replace("N", str(size)))
        for word in command.split()
    ]
    os.sync()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        return "{:.1f}, {:,.0f}".format(*measure(*words, folder=Path(scratch)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="words of the cases to run (default: all)")
    parser.add_argument("--inputs", type=Path, default=Path("data/scaling"), help="takes 7 GB")
    parser.add_argument("--seed", type=int, default=81)
    args = parser.parse_args()
    inputs = Inputs(args.inputs, args.seed)
    for name, command, sizes in CASES:
        if not args.only or any(word in name for word in args.only):
            cells = [timed(command, size, inputs) for size in sizes]
            print(f"| {name} | {sizes[0]}, {sizes[1]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""Times `mde evaluate` on JPEG bags of a simulated flight, and takes its peak memory."""

import argparse
import os
import tempfile
from contextlib import closing
from functools import cache, partial
from itertools import chain, cycle, islice, product
from pathlib import Path

from measuring import measure
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from mde_core.cli import options
from mde_core.cli.main import main as mde
from mde_core.io.bag import cdr
from mde_core.io.bag.writer import BagWriter
from mde_core.io.messages import fields
from mde_core.io.messages.fields import Header
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions

VIEWS = 40


class Recorder:
    """Stores messages as `ros2 bag record` does by default: with no compression or checksums."""

    def __init__(self, folder: Path, storage: str) -> None:
        self._writer = Writer(folder, version=9, storage_plugin=StoragePlugin[storage.upper()])
        self._writer.open()
        self._connect = cache(
            partial(self._writer.add_connection, typestore=get_typestore(Stores.LATEST))
        )
        self.close = self._writer.close

    def write(self, header: Header, messages: dict[str, fields.Fields]) -> None:
        for topic, (kind, values) in messages.items():
            data = cdr.serialise({"header": fields.header_fields(header)} | values, kind)
            self._writer.write(self._connect(topic, kind), header.logged, data)


def write_bag(folder: Path, flight: Path, count: int, with_truth: bool, storage: str) -> None:
    """The flight goes back and forth for as long as it takes."""
    views = [
        {
            "/scope/camera_info": fields.camera_info(frame.calibration),
            "/scope/image_raw/compressed": fields.jpeg(frame.rgb),
        }
        | ({"/truth/depth": fields.image(frame.truth.depth)} if with_truth else {})
        for frame in open_input(flight, ReaderOptions(truth=True))
    ]
    writer = BagWriter(folder / "bag_0.mcap") if storage == "mde" else Recorder(folder, storage)
    with closing(writer) as bag:
        for index, messages in enumerate(islice(cycle(chain(views, views[-2:0:-1])), count)):
            bag.write(Header.at(index / 30), messages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, nargs="+", default=[1000])
    parser.add_argument("--size", type=options.frame_size, default=(1920, 1080))
    parser.add_argument("--border", choices=("none", "round"), default="none")
    parser.add_argument("--truth", choices=("no", "yes"), nargs="+", default=["no", "yes"])
    parser.add_argument(
        "--storage", choices=("mcap", "sqlite3", "mde"), nargs="+", default=["mcap"]
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as flight:
        look = ["--size", "{}x{}".format(*args.size), "--border", args.border]
        mde(["render", "--bag", "--out", flight, "--frames", str(VIEWS), *look])
        for storage, truth, count in product(args.storage, args.truth, args.frames):
            with tempfile.TemporaryDirectory() as scratch:
                write_bag(Path(scratch, "bag"), Path(flight), count, truth == "yes", storage)
                os.sync()
                seconds, memory = measure("evaluate", "bag", "--out", "out", folder=Path(scratch))
            case = f"{storage}, truth {truth}, {count} frames"
            print(f"{case}: {count / seconds:.1f} frames/s, {memory:.0f} MB", flush=True)


if __name__ == "__main__":
    main()

import os
import shutil
import sqlite3
from contextlib import closing

import bags
import numpy as np
import pytest
from bags import IMAGES, STORE, session, write_bag
from mcap.writer import CompressionType, IndexType, Writer

from mde_core.io.sources.factory import open_input, open_inputs
from mde_core.io.sources.source import ReaderOptions
from mde_core.utils.errors import InputError

KINDS = [
    *(("mcap", mode) for mode in (None, "file", "message", "storage")),
    *(("sqlite3", mode) for mode in (None, "file", "message")),
]


def read_whole(path, count=6, first=0):
    source = open_input(path, ReaderOptions(truth=True))
    frames = list(source)
    assert source.count == len(frames) == count
    for index, frame in enumerate(frames, first):
        np.testing.assert_array_equal(frame.rgb, bags.picture(index))
        np.testing.assert_array_equal(frame.truth.depth, bags.true_depth(index))
        assert (frame.header.stamp, frame.calibration) == (bags.stamp_at(index), bags.CAMERA)
    return source


def storage_file(bag):
    return next(path for path in bag.iterdir() if path.name != "metadata.yaml")


def state_of(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.mark.parametrize(("storage", "compression"), KINDS)
def test_every_kind_reads_by_folder_and_by_file_and_stays_as_it_is(tmp_path, storage, compression):
    bag = write_bag(tmp_path / "bag", session(), storage, compression)
    bag = bag.rename(tmp_path / os.fsdecode(b"50% #1? l'\xc3\xa9t\xe9"))
    before = state_of(bag)
    for path in (bag, bag / "metadata.yaml", storage_file(bag)):
        assert read_whole(path).problems() == []
    assert state_of(bag) == before
    (bag / "metadata.yaml").write_text("rosbag2_bagfile_information: {version")
    read_whole(bag)
    (bag / "metadata.yaml").unlink()
    read_whole(storage_file(bag).rename(bag / storage_file(bag).name.upper()))


@pytest.mark.parametrize(("storage", "compression"), [("mcap", None), ("sqlite3", "file")])
def test_splits_follow_their_numbers_and_pairs_cross_them(tmp_path, storage, compression):
    entries, folder = sorted(session(12), key=lambda entry: entry[2]), tmp_path / "bag"
    folder.mkdir()
    for number in range(12):
        part = write_bag(tmp_path / str(number), entries[3 * number :][:3], storage, compression)
        storage_file(part).rename(folder / f"run_{storage_file(part).name}")
    read_whole(folder, 12)
    assert len(open_inputs([next(folder.iterdir()), folder], ReaderOptions())) == 1
    (folder / "run_12.mcap").touch()
    (folder / "metadata.yaml").write_text(
        "rosbag2_bagfile_information: {relative_file_paths: [bag/run_13.mcap]}"
    )
    assert read_whole(folder, 12).problems() == [
        "run_13.mcap is in the metadata, but missing",
        "run_12.mcap is empty",
    ]


def test_a_part_that_is_there_twice_counts_once_and_the_whole_copy_wins(tmp_path):
    bag = write_bag(tmp_path / "a/bag", session(), compression="file")
    plain = storage_file(write_bag(tmp_path / "b/bag", session())).read_bytes()
    (bag / "bag.mcap").write_bytes(plain[: len(plain) // 2])
    assert read_whole(bag).problems() == []


def test_unrelated_files_in_one_folder_are_separate_bags(tmp_path):
    for name in ("patient_1", "patient_2"):
        shutil.move(storage_file(write_bag(tmp_path / ".made" / name, session())), tmp_path)
    with pytest.raises(InputError, match=r"name one of: .*patient_1.mcap, .*patient_2.mcap"):
        open_input(tmp_path)
    assert len(open_inputs([tmp_path, tmp_path / "patient_1.mcap"], ReaderOptions())) == 2


def write_mcap(path, count, **options):
    """Returns the file's length after each image."""
    ends = []
    with path.open("wb") as file:
        writer = Writer(file, **options)
        writer.start("ros2")
        schema = writer.register_schema("sensor_msgs/msg/Image", "ros2msg", b"")
        channel = writer.register_channel(IMAGES, "cdr", schema)
        for _, message, logged in session(count, truth=None)[::2]:
            data = STORE.serialize_cdr(message, message.__msgtype__)
            writer.add_message(channel, logged, bytes(data), logged)
            ends.append(file.tell())
        writer.finish()
    return ends


LAYOUTS = {
    "loose": {"use_chunking": False},
    "plain": {"compression": CompressionType.NONE, "chunk_size": 1},
    "lz4": {"compression": CompressionType.LZ4, "chunk_size": 1},
    "bare": {"chunk_size": 1, "index_types": IndexType.NONE, "use_statistics": False},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_mcap_cut_anywhere_gives_its_whole_frames_and_no_other(tmp_path, rng, layout):
    ends = write_mcap(tmp_path / "whole.mcap", 8, **LAYOUTS[layout])
    data = (tmp_path / "whole.mcap").read_bytes()
    for cut in [*rng.integers(ends[0], len(data), 12), *(ends[3] + step for step in (-20, 0, 5))]:
        (tmp_path / "cut.mcap").write_bytes(data[:cut])
        source = open_input(tmp_path / "cut.mcap")
        frames = list(source)
        assert 0 <= len(frames) - sum(end <= cut for end in ends) <= 1
        assert source.count == len(frames)
        for index, frame in enumerate(frames):
            np.testing.assert_array_equal(frame.rgb, bags.picture(index))
        assert "cut short" in source.problems()[0]


def test_the_whole_messages_of_a_cut_chunk_are_kept(tmp_path):
    write_mcap(path := tmp_path / "a.mcap", 10, compression=CompressionType.NONE)
    path.write_bytes(path.read_bytes()[: int(7.5 * bags.picture(0).nbytes)])
    assert len(list(open_input(path))) == 7


def test_a_damaged_chunk_is_skipped_and_reported(tmp_path):
    ends = write_mcap(path := tmp_path / "a.mcap", 5, **LAYOUTS["plain"])
    data = bytearray(path.read_bytes())
    data[ends[2] - 1000] ^= 1
    path.write_bytes(data)
    source = open_input(path)
    assert [frame.header.stamp for frame in source] == [bags.stamp_at(n) for n in (0, 1, 3, 4)]
    assert "1 messages on /scope/image_raw are lost" in source.problems()[-2]
    assert [(run.name, run.count) for run in source.left_out] == [("000002", 1)]


def test_a_cut_database_gives_its_whole_frames(tmp_path):
    path = storage_file(write_bag(tmp_path / "bag", session(10, truth=None), "sqlite3"))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    source = open_input(path)
    frames = list(source)
    assert 6 <= len(frames) == source.count < 10
    np.testing.assert_array_equal(frames[-1].rgb, bags.picture(len(frames) - 1))
    assert "cut short" in source.problems()[0]


def test_messages_that_are_only_in_the_write_ahead_log_are_read(tmp_path):
    live = write_bag(tmp_path / "live", session(), "sqlite3")
    with closing(sqlite3.connect(live / "live.db3", isolation_level=None)) as recorder:
        rows = recorder.execute("SELECT * FROM messages WHERE id > 4").fetchall()
        recorder.executescript("DELETE FROM messages WHERE id > 4; PRAGMA journal_mode = WAL")
        recorder.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        killed = shutil.copytree(live, tmp_path / "killed")
    (killed / "live.db3-shm").unlink()
    before = state_of(killed)
    read_whole(killed)
    assert state_of(killed) == before


@pytest.mark.parametrize(("storage", "compression"), KINDS)
def test_random_damage_raises_only_the_products_errors(tmp_path, rng, storage, compression):
    path = storage_file(write_bag(tmp_path / "bag", session(3), storage, compression))
    clean, counts = np.fromfile(path, np.uint8), []
    for _ in range(25):
        data = clean.copy()
        # The structure lies mostly at the two ends.
        data[rng.integers(-1500, 1500, 3) % len(data)] = rng.integers(0, 256, 3)
        data.tofile(path)
        try:
            counts.append(len(list(open_input(path, ReaderOptions(truth=True)))))
        except InputError:
            counts.append(0)
    assert max(counts) <= 3


@pytest.mark.parametrize(
    ("name", "cause"), [("a.mcap", "neither an MCAP"), ("a.bag", "rosbags-convert")]
)
def test_what_is_no_ros_2_bag_is_named(tmp_path, name, cause):
    (tmp_path / name).write_text("#ROSBAG V2.0")
    with pytest.raises(InputError, match=cause):
        open_input(tmp_path / name)

import resource
import struct
import subprocess
import sys
import time
import zlib

import numpy as np
import pytest
from fuzzing import PARSERS, fuzz

from mde_core.runtime.model_files import BUNDLED_MODEL
from mde_core.train.loop import Loop
from mde_core.utils.files.images import encode_image

WEIGHTS = BUNDLED_MODEL.with_suffix(".safetensors")


def capped(limit, size, *words):
    """The last line of an `mde` that must fail under a resource limit."""
    result = subprocess.run(
        [sys.executable, "-m", "mde_core", *map(str, words)],
        capture_output=True,
        text=True,
        check=False,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(limit, (size, size)),
    )
    assert result.returncode == 1, result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr.splitlines()[-1]


def in_little_memory(*words):
    return capped(resource.RLIMIT_DATA, 1500 << 20, *words)


def on_a_full_disk(size, *words):
    """A limit on file size fails each write as a full disk would."""
    return capped(resource.RLIMIT_FSIZE, size, *words)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("parser", PARSERS, ids=lambda parser: parser.__name__)
def test_only_our_own_errors_come_out(parser, tmp_path):
    assert fuzz(parser, range(200), tmp_path).keys() == {"read", "refused"}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_huge_image_is_refused_unread(tmp_path, suffix):
    data = bytearray(encode_image(np.zeros((16, 16, 3), np.uint8), suffix))
    if suffix == ".png":
        data[16:24] = struct.pack(">II", 30000, 20000)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    else:
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 20000, 30000)
    (image := tmp_path / f"a{suffix}").write_bytes(data)
    assert "30000x20000" in in_little_memory("predict", image, "--fov", 90, "--out", tmp_path / "o")


@pytest.mark.slow
def test_a_huge_volume_is_refused_unread(tmp_path):
    header = "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 4000 4000 4000\nencoding: raw\n\n0"
    (tmp_path / "a.nrrd").write_text(header)
    assert "voxels" in in_little_memory("render", tmp_path / "a.nrrd", "--out", tmp_path / "o")


@pytest.mark.parametrize("option", ["--camera", "--poses"])
def test_a_recording_in_place_of_a_text_file_is_refused_unread(tmp_path, sequence_folder, option):
    with (tmp_path / "video").open("wb") as file:
        file.truncate(8 << 30)
    words = (sequence_folder, option, tmp_path / "video", "--out", tmp_path / "o")
    assert "is it the right file" in in_little_memory("predict", *words)


def test_yaml_that_stands_for_billions_of_values_is_refused(tmp_path, sequence_folder):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else '1'] * 10)}]" for n in range(12)]
    (tmp_path / "a.yaml").write_text("\n".join([*lines, "image_width: *a11"]))
    words = (sequence_folder, "--camera", tmp_path / "a.yaml", "--out", tmp_path / "o")
    assert "too deeply" in in_little_memory("predict", *words)


@pytest.mark.slow
def test_a_full_disk_keeps_an_earlier_export(tmp_path):
    (tmp_path / "a.onnx").write_bytes(b"earlier")
    before = contents(tmp_path)
    words = ("export", WEIGHTS, "--out", tmp_path / "a.onnx", "--overwrite")
    assert "too large" in on_a_full_disk(100_000, *words)
    assert contents(tmp_path) == before


@pytest.mark.slow
@pytest.mark.parametrize("kind", [[], ["--bag"]])
def test_a_full_disk_keeps_an_earlier_prediction(mde, sequence_folder, tmp_path, kind):
    assert mde("predict", sequence_folder, "--out", tmp_path) is None
    before = contents(tmp_path)
    on_a_full_disk(20_000, "predict", sequence_folder, "--out", tmp_path, "--overwrite", *kind)
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_a_kill_keeps_an_earlier_prediction(mde, sequence_folder, flight_folder, tmp_path):
    assert mde("predict", sequence_folder, "--out", tmp_path) is None
    before = contents(tmp_path)
    words = ["-m", "mde_core", "predict", flight_folder, "--out", tmp_path, "--overwrite"]
    with subprocess.Popen([sys.executable, *words]) as process:
        while process.poll() is None and not list(tmp_path.glob(".partial/depth/*")):
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -9
    assert before.items() <= contents(tmp_path).items()
    assert mde(*words[2:]) is None
    assert len(list(tmp_path.rglob("depth/*"))) == 45


@pytest.mark.slow
def test_a_full_disk_keeps_a_runs_state(sequence_folder, flight_folder, tmp_path, mde, monkeypatch):
    (recipe := tmp_path / "recipe.yaml").write_text(
        f"train: [{{folder: {flight_folder}}}]\nvalidation: [{{folder: {sequence_folder}}}]\n"
        "model: {input_size: 32}\nschedule: {steps: 2, batch_size: 2, checkpoint_every: 1}"
    )
    words, step = ("train", recipe, "--out", tmp_path / "run"), Loop.step

    def stopping_at_the_second(self, passes, number):
        if number == 2:
            raise OSError("stopped")
        return step(self, passes, number)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "step", stopping_at_the_second)
        assert mde(*words)
    before = {path: path.read_bytes() for path in tmp_path.glob("run/*.safetensors")}
    assert len(before) == 2
    assert "too large" in on_a_full_disk(1_000_000, *words)
    assert before.items() <= contents(tmp_path).items()
    assert mde(*words) is None


@pytest.mark.slow
def test_a_full_disk_keeps_an_earlier_engine(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    (tmp_path / "a.engine").write_bytes(b"earlier")
    on_a_full_disk(100_000, "build-engine", "--out", tmp_path / "a.engine", "--overwrite")
    assert contents(tmp_path) == {tmp_path / "a.engine": b"earlier"}

"""No command replaces or removes a file that it did not write, and a stopped run says so."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from factories import bordered_frame

from mde_core.train.recipe import read_recipe
from mde_core.train.run import Run
from mde_core.utils.errors import MdeError
from mde_core.utils.files.folders import atomic_folder, locked, locked_file
from mde_core.utils.files.images import write_image
from mde_core.utils.program import report_errors


@pytest.fixture
def frames(tmp_path):
    def make(count):
        folder = tmp_path / f"frames_{count}"
        write_image(first := folder / "000000.png", bordered_frame("circle", 160, 120)[0])
        for index in range(1, count):
            (folder / f"{index:06d}.png").hardlink_to(first)
        return folder

    return make


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def predict(mde, frames, out):
    return lambda count, *more: mde("predict", frames(count), "--fov", 100, "--out", out, *more)


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return lambda: all((folder / name).read_text() == "mine" for name in names)


def record(out):
    return json.loads((out / "predict.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "from 0.5.0"])
def test_overwrite_removes_only_the_earlier_run(predict, out, is_listed):
    assert predict(3, "--preview") is None
    if not is_listed:
        (out / ".predict.files").unlink()
        shutil.rmtree(out / "instrument_mask")
    kept = put(out, "depth/mean.npy", "depth/999999.npy", "preview/figure.jpg", "uncertainty/a.npy")
    assert predict(1, "--overwrite") is None
    assert kept()
    assert {path.stem for path in out.glob("depth/*")} == {"000000", "mean", "999999"}
    assert [path.name for path in out.glob("preview/*")] == ["figure.jpg"]
    assert record(out)["complete"] is True


@pytest.mark.slow
@pytest.mark.parametrize("name", ["depth/000001.npy", "preview/000000.jpg"])
def test_a_users_file_with_a_results_name_stops_the_run(predict, out, name):
    assert predict(1) is None
    kept = put(out, name)
    assert "not written by mde predict" in predict(2, "--overwrite", "--preview")
    assert kept()
    assert record(out)["complete"] is True


def test_the_record_lists_an_unreadable_frame_under_any_name(mde, frames, out):
    (frames(2) / os.fsdecode(b"caf\xe9.png")).write_text("junk")
    assert mde("predict", out.with_name("frames_2"), "--fov", 100, "--out", out) is None
    assert [run["number"] for run in record(out)["left_out"]] == [2]


def test_a_users_predict_json_is_kept(predict, out):
    kept = put(out, "predict.json")
    assert "not written by" in predict(1, "--overwrite")
    assert kept()


def test_a_locked_folder_is_refused_before_any_write(predict, out):
    with locked(out):
        assert "another command" in predict(1)
        with pytest.raises(MdeError, match="another command"), atomic_folder(out):
            pass
    assert not out.exists()


def test_two_commands_do_not_share_an_output_file(mde, out):
    with locked_file(out / "a.onnx"):
        assert "another command" in mde("export", "bundled", "--out", out / "a.onnx")
    assert not out.exists()


@pytest.mark.parametrize("source", ["model.safetensors", "."])
def test_import_never_replaces_its_checkpoint(mde, out, source):
    kept = put(out, "model.safetensors")
    words = ("import", out / source, "--out", out / "model.safetensors", "--overwrite")
    assert "checkpoint itself" in mde(*words)
    assert kept()


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_stopped_run_says_that_it_is_partial(frames, out, predict, stop):
    words = ["-m", "mde_core", "predict", frames(2000), "--fov", "100", "--out", out, "--bag"]

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with subprocess.Popen([sys.executable, *words], preexec_fn=as_in_a_terminal) as process:
        while process.poll() is None and sum(p.stat().st_size for p in out.glob("*.mcap")) < 1e6:
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.wait(2) == (-stop if stop == signal.SIGKILL else 130)
    assert record(out)["complete"] is False
    assert (out / "metadata.yaml").exists() == (stop != signal.SIGKILL)
    assert "an unfinished run" in predict(1)
    assert predict(2, "--overwrite") is None
    assert not list(out.glob("*.mcap"))


def test_a_full_disk_is_called_one(predict, out, monkeypatch):
    real = type(out).open

    def arrays_to_a_full_device(path, *words, **options):
        return real(type(out)("/dev/full") if path.suffix == ".npy" else path, *words, **options)

    monkeypatch.setattr(type(out), "open", arrays_to_a_full_device)
    assert "the disk is full" in predict(1)
    assert record(out)["complete"] is False


def test_a_full_disk_is_found_behind_a_librarys_error(capsys):
    def save():
        raise RuntimeError("writer failed") from OSError(errno.ENOSPC, "No space left on device")

    assert report_errors("mde", save) == 1
    assert "the disk is full" in capsys.readouterr().err


@pytest.fixture
def recipe(out):
    out.mkdir()
    text = "# Mine.\ntrain: [{folder: a}]\nvalidation: [{folder: b}]\nschedule: {steps: 1}\n"
    (out / "recipe.yaml").write_text(text)
    yield read_recipe(out / "recipe.yaml")
    assert (out / "recipe.yaml").read_text() == text


def test_a_run_beside_its_recipe_leaves_the_users_files(recipe, out):
    kept = put(out, "cache/features.npy", "cache/0123456789abcdef/notes.txt")
    run = Run(out, "model.safetensors")
    for _ in range(2):
        run.claim(recipe)
    (prepared := run.cache / "fedcba9876543210").mkdir()
    np.save(prepared / "samples.npy", [0])
    run.drop_cache()
    assert kept()
    assert not prepared.exists()


@pytest.mark.parametrize("name", ["best.safetensors", "samples/a.jpg", "problems.txt", "log.jsonl"])
def test_a_run_refuses_a_folder_where_it_would_replace_a_file(recipe, out, name):
    put(out, name)
    with pytest.raises(MdeError, match="not written by mde train"):
        Run(out, "model.safetensors").claim(recipe)

import os
import pickle
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from mde_core import DepthEstimator, MdeError

TEST = Path(__file__).parents[1]
ATTEMPTED = 99
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the filter is for x86-64")


def watched(folder, script, *words):
    """CI=true alone would silence some libraries' telemetry."""
    unset = ("CI", "HF_HUB_OFFLINE", "ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT")
    environment = {k: v for k, v in os.environ.items() if k not in unset} | {"HOME": str(folder)}
    command = [sys.executable, TEST / "network_watch.py", script, *map(str, words)]
    return subprocess.run(
        command, env=environment, cwd=folder, capture_output=True, text=True, check=False
    )


@needs_x86
def test_the_watch_sees_a_socket_in_a_child(tmp_path):
    opens = "import socket; socket.socket()"
    script = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {opens!r}])"
    assert watched(tmp_path, script).returncode == ATTEMPTED


@pytest.mark.slow
@needs_x86
def test_no_command_opens_a_network_socket(tmp_path, sequence_folder):
    (tmp_path / "recipe.yaml").write_text(
        f"model: {{start_from: bundled}}\ntrain: [{{folder: views}}]\n"
        f"validation: [{{folder: {sequence_folder}}}]\nschedule: {{steps: 1, batch_size: 2}}"
    )
    commands = [
        "doctor",
        "render --out views --frames 4 --size 96",
        "predict views --out bag --bag --preview",
        "evaluate views --out report",
        "extract views --out frames",
        "train recipe.yaml --out run",
        "export run/model.safetensors --out a.onnx --precision fp16",
        "benchmark --no-node --size 64 --seconds 1",
    ]
    script = "from mde_ros.__main__ import main\nfor c in sys.argv[2:]: assert not main(c.split())"
    result = watched(tmp_path, script, *commands)
    assert result.returncode == 0, result.stderr[-2000:]


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("suffix", [".onnx", ".safetensors", ".engine", ".pth"])
def test_a_model_file_runs_no_code(tmp_path, mde, suffix):
    model = tmp_path / f"model{suffix}"
    model.write_bytes(pickle.dumps(Payload(tmp_path / "ran"), protocol=2))
    with pytest.raises(MdeError):
        DepthEstimator.load(model)
    assert mde("import", model, "--out", tmp_path / "a.safetensors")
    assert not (tmp_path / "ran").exists()

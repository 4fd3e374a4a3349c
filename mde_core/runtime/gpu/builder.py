"""Runs TensorRT's builder in a child process, and explains how it ended."""

import re
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from mde_core.utils.errors import ModelError
from mde_core.utils.progress import Progress

COMMAND = (sys.executable, "-W", "ignore", "-m", "mde_core.runtime.gpu.build_process")
HEARTBEAT = 0.25


def build_plan(graph: bytes, timings: Path, progress: Progress) -> bytes:
    """`progress` is called several times a second, and stops the build by raising."""
    with tempfile.TemporaryDirectory() as scratch:
        source, plan, log = (Path(scratch) / name for name in ("model.onnx", "plan", "log"))
        source.write_bytes(graph)
        command = [*COMMAND, str(source), str(plan), str(timings)]
        with (
            log.open("wb") as errors,
            subprocess.Popen(command, bufsize=0, stdout=subprocess.PIPE, stderr=errors) as child,
        ):
            try:
                _follow(child, progress)
            finally:
                child.kill()
        if child.returncode == -signal.SIGSEGV:
            timings.unlink(missing_ok=True)  # They may be what it fell over.
        if child.returncode:
            raise ModelError(_explained(child.returncode, log.read_text(errors="replace")))
        return plan.read_bytes()


def _follow(child: "subprocess.Popen[bytes]", progress: Progress) -> None:
    assert child.stdout is not None
    line = b"starting"
    while line:
        progress(f"building a TensorRT engine: {line.decode(errors='replace').strip()}")
        if select.select([child.stdout], [], [], HEARTBEAT)[0]:
            line = child.stdout.readline()
    child.wait()


def _explained(status: int, log: str) -> str:
    lines = log.strip().splitlines()
    own = [line.removeprefix("builder: ") for line in lines if line.startswith("builder: ")]
    logged = list(dict.fromkeys(re.findall(r"\[[EF]\] (.*)", log)))
    said = "; ".join(own or logged[-3:] or lines[-1:])[:900] or "it gave no reason"
    if status == -signal.SIGKILL:
        return "TensorRT's builder was killed, most likely for lack of memory; add swap"
    if status < 0:
        return (
            f"TensorRT's builder crashed ({signal.strsignal(-status)}); try another --precision "
            f"or another release of TensorRT ({said})"
        )
    return f"TensorRT could not build the engine: {said}"

"""Times one `mde` command in a process of its own."""

import subprocess
import sys
import time
from pathlib import Path

# A child's own rusage would start from this process's peak.
MEASURED = """
import re, sys
from mde_core.cli.main import main
try:
    sys.exit(main(sys.argv[1:]))
finally:
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def measure(*words: object, folder: Path | None = None) -> tuple[float, float]:
    """Seconds from the command's start to its end, and its main process's peak in megabytes."""
    command, start = [sys.executable, "-c", MEASURED, *map(str, words)], time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"mde {' '.join(command[3:])} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - start, int(done.stdout.split()[-1]) * 1024 / 1e6

"""Fast DDS's shared-memory segments, which hold the last frames that a process sent.

Fast DDS lets every user read them, and leaves them behind when the process is killed. Beside each
is a lock file, which its owner holds for as long as it lives.
"""

import fcntl
import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from mde_core.io.dds.descriptors import open_files

SHARED_MEMORY = Path("/dev/shm")
LOCK_FILE = re.compile(r"(fastrtps|fastdds)_[0-9a-f]{16}_el")
LOCK_SUFFIX = "_el"
SETTLED = 1.0  # Seconds. A lock file is made first, and locked a moment later.

_sweepers: list["subprocess.Popen[bytes]"] = []  # Each starts its work when its pipe closes.


def own_segments(pid: int | str = "self") -> list[Path]:
    # Fast DDS also opens others' lock files, for a moment, to see whether they live.
    locks = (Path(name) for name in open_files(pid, locked=True))
    return sorted(_segment(lock) for lock in locks if LOCK_FILE.fullmatch(lock.name))


def guard_own_segments() -> None:
    """Close this process's segments to other users, and have them removed however it ends."""
    segments = own_segments()
    for segment in segments:
        segment.chmod(0o600)
    if segments:
        files = [f"{each}{suffix}" for each in segments for suffix in ("", LOCK_SUFFIX)]
        # In a session of its own, it outlives a signal to the whole process group.
        sweeper = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; rm -f -- "$@"', "mde_ros-sweeper", *files],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        _sweepers.append(sweeper)


def dead_segments() -> list[Path]:
    """This user's segments whose process has ended."""
    dead = []
    for lock in SHARED_MEMORY.glob(f"fast*{LOCK_SUFFIX}"):
        with suppress(OSError):  # Its process holds it, or has just removed it.
            status = lock.lstat()
            is_ours = LOCK_FILE.fullmatch(lock.name) and status.st_uid == os.geteuid()
            if is_ours and time.time() - status.st_mtime > SETTLED:
                with lock.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                dead.append(_segment(lock))
    return dead


def remove_dead_segments() -> None:
    for segment in dead_segments():
        for suffix in ("", LOCK_SUFFIX):
            Path(f"{segment}{suffix}").unlink(missing_ok=True)


def _segment(lock: Path) -> Path:
    return lock.with_name(lock.name.removesuffix(LOCK_SUFFIX))

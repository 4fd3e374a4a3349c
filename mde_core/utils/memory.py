"""A setting of the memory allocator, for programs that handle large frames."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def reuse_freed_memory() -> None:
    """By default glibc hands each frame's buffers back to the kernel, and faults them in again.

    This affects the whole process, so programs call it and library code does not.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(_M_TOP_PAD, 64 << 20)  # Other threads' heaps heed only this.


def release_freed_memory() -> None:
    """Hand back what a large job has freed, which `reuse_freed_memory` would keep for good."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)

"""Whether there is a GPU, asked of the driver itself, so that no large package is imported."""

import ctypes
import os

from mde_core.utils.errors import ModelError

DRIVER = "libcuda.so.1"
_STUB_LIBRARY, _NO_DEVICE = 34, 100
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


def load_driver() -> ctypes.CDLL | None:
    # A broken driver would fail before it looked at this.
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    try:
        return ctypes.CDLL(DRIVER)
    except OSError:
        return None


def find_gpu() -> str | None:
    """The first GPU's name. A driver that is there but does not work is an error."""
    if (driver := load_driver()) is None:
        return None
    status = driver.cuInit(0)
    if status in (_STUB_LIBRARY, _NO_DEVICE):
        return None
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name = ctypes.create_string_buffer(256)
    status = (
        status
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    )
    if status:
        raise ModelError(
            f"the NVIDIA driver does not work (CUDA error {status}); check nvidia-smi, or set "
            "CUDA_VISIBLE_DEVICES= to run on the CPU"
        )
    return f"{name.value.decode()} (sm_{major.value}{minor.value})"


def capability(gpu: str) -> str:
    """The compute capability in a name from `find_gpu`, such as `86`."""
    return gpu.rpartition("sm_")[2].removesuffix(")")

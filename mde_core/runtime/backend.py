"""What every backend offers."""

from typing import Protocol

from mde_core.runtime.network import Model
from mde_core.runtime.reference import Reference

CPU = "the CPU"


class Backend(Model, Protocol):
    name: str
    device: str
    reference: Reference | None  # None if this is the fp32 model itself.

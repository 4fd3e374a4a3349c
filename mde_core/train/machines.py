"""Where a run computes: one process, or the several that `torchrun` starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import nn

from mde_core.train.recipe import Precision

# The others wait while the first process renders, prepares or validates.
PATIENCE = timedelta(hours=12)


@contextmanager
def accelerated() -> Iterator[Accelerator]:
    on_gpu = torch.cuda.is_available()
    torch.backends.cudnn.benchmark = True  # Every batch has the same shape.
    group = InitProcessGroupKwargs(backend=None, timeout=PATIENCE)
    accelerator = Accelerator(cpu=not on_gpu, kwargs_handlers=[group])
    yield accelerator
    accelerator.end_training()


def place(module: nn.Module, accelerator: Accelerator) -> None:
    """Frames come with their channels last, and convolutions are faster that way."""
    module.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def autocast(precision: Precision, device: torch.device) -> torch.autocast:
    """`auto` is bfloat16 where the hardware has it; emulated, it is far slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    enabled = precision == "bf16" or (precision == "auto" and native)
    return torch.autocast(device.type, torch.bfloat16, enabled)

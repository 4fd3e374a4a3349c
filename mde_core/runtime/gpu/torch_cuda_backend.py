"""torch on a GPU: half precision, compiled if it can be, and replayed as one CUDA graph."""

import threading
from collections.abc import Callable

import torch
from torch import Tensor, nn

from mde_core.model.card import ModelCard
from mde_core.runtime.folding import folded
from mde_core.runtime.gpu.device import find_gpu
from mde_core.runtime.network import Outputs
from mde_core.runtime.reference import Reference
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.utils.arrays import Array
from mde_core.utils.errors import ModelError
from mde_core.utils.progress import Progress

WARM_UP_RUNS = 3
ADVICE = "use an fp32 TensorRT engine, or set CUDA_VISIBLE_DEVICES= to run on the CPU"


class HalfPrecision(nn.Module):
    """Weighted layers in fp16. Autocast keeps norms, logarithms and exponentials in fp32."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = folded(network).to(memory_format=torch.channels_last)
        for name, layer in self.network.named_modules():
            weighted = isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d)
            # The head's last layer leaves autocast.
            if weighted and not name.endswith("head.conv3"):
                layer.half()

    def forward(self, image: Tensor, rays: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast(image.device.type, torch.float16, cache_enabled=False):
            return tuple(each.float() for each in self.network(image, rays))


def compiled_if_possible(
    network: nn.Module, inputs: list[Tensor], progress: Progress
) -> Callable[..., tuple[Tensor, ...]]:
    """Triton needs a C compiler and a recent GPU, and a robot may have neither."""
    try:
        compiled = torch.compile(network, fullgraph=True, dynamic=False)
        compiled(*inputs)
    except RuntimeError as error:
        progress(f"running the model uncompiled: {_reason(error)}")
        return network
    return compiled


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())[:300]


class TorchCudaBackend:
    name = "torch"

    def __init__(self, network: nn.Module, card: ModelCard, progress: Progress) -> None:
        reference = Reference.of(TorchBackend(network, card))
        self.card, self.device = card.at("fp16"), str(find_gpu())
        self.reference: Reference | None = reference
        self._inputs = 2 if card.takes_rays else 1
        self._lock = threading.Lock()
        try:
            self._capture(HalfPrecision(network).cuda(), reference, progress)
        except RuntimeError as error:
            reason = _reason(error)
            raise ModelError(f"torch failed on {self.device}: {reason}; {ADVICE}") from error
        reference.check(self, "the model in half precision", ADVICE)

    def __call__(self, image: Array, rays: Array) -> Outputs:
        with self._lock, torch.cuda.stream(self._stream):
            for pinned, array in zip(self._host[: self._inputs], (image, rays), strict=False):
                pinned.numpy()[0] = array
            self._graph.replay()
            self._stream.synchronize()
            return tuple(pinned.numpy().copy()[0] for pinned in self._host[2:])

    @torch.no_grad()
    def _capture(self, network: nn.Module, examples: Reference, progress: Progress) -> None:
        inputs, outputs = examples.example(self.card)
        self._host = [torch.tensor(array).pin_memory() for array in (inputs | outputs).values()]
        # The graph holds bare addresses, so these must live as long as it does.
        self._on_gpu = [pinned.cuda() for pinned in self._host[:2]]
        self._network = compiled_if_possible(network, self._on_gpu, progress)
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            for _ in range(WARM_UP_RUNS):
                self._enqueue()
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._enqueue()

    def _enqueue(self) -> None:
        for tensor, pinned in zip(self._on_gpu[: self._inputs], self._host, strict=False):
            tensor.copy_(pinned, non_blocking=True)
        for pinned, result in zip(self._host[2:], self._network(*self._on_gpu), strict=True):
            pinned.copy_(result, non_blocking=True)

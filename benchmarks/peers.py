"""Times a ViT in mde_ros against the same weights in stock runtimes, interleaved.

Every runtime sits in the same estimator, so each is timed from a uint8 frame to full-size metres
in host memory. The peers run the `transformers` network, with their default settings.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mde_core.runtime.views import sampled_frames

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import numpy as np
import torch
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config

from mde_core import DepthEstimator
from mde_core.model.card import BUNDLED, ModelCard
from mde_core.model.dpt import SHAPES
from mde_core.model.layouts import renamed
from mde_core.model.vit import HEAD_WIDTH
from mde_core.model.weights import load_network, read_model
from mde_core.runtime.agreement import Agreement
from mde_core.runtime.choice import describe, load_backend
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.utils.arrays import Array
from mde_core.utils.memory import reuse_freed_memory

TURN = 0.25  # Seconds. A fast runtime repeats its frame for this long.
PAUSE = 0.05  # Lets the last runtime's threads stop spinning.


class Stock(torch.nn.Module):
    """A model's weights in `transformers`, from uint8 pixels to metres."""

    def __init__(self, weights: Path) -> None:
        super().__init__()
        tensors, card = read_model(weights)
        shape, self.range = SHAPES[card.architecture], card.max_depth
        backbone = Dinov2Config(
            hidden_size=shape.width,
            num_hidden_layers=shape.taps[-1] + 1,
            num_attention_heads=shape.width // HEAD_WIDTH,
            image_size=card.input_size,
            out_indices=[tap + 1 for tap in shape.taps],
            reshape_hidden_states=False,
        )
        config = DepthAnythingConfig(
            backbone_config=backbone,
            reassemble_hidden_size=shape.width,
            neck_hidden_sizes=list(shape.head_channels),
            fusion_hidden_size=shape.head_width,
            depth_estimation_type="metric",
        )
        self.network = DepthAnythingForDepthEstimation(config)
        theirs = list(self.network.state_dict().items())
        # Renaming their tensors' numbers tells which of them make up each of ours.
        numbers = renamed({name: torch.tensor([n]) for n, (name, _) in enumerate(theirs)})
        for name, parts in numbers.items():
            for number, part in zip(parts, tensors[name].chunk(len(parts)), strict=True):
                theirs[int(number)][1].copy_(part)
        self.register_buffer("mean", tensors["encoder.mean"])
        self.register_buffer("deviation", tensors["encoder.deviation"])
        self.eval().requires_grad_(False)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        pixels = ((image.to(self.mean.dtype) / 255 - self.mean) / self.deviation).permute(
            0, 3, 1, 2
        )
        return self.network(pixels).predicted_depth.float() * self.range


@dataclass
class Runtime:
    card: ModelCard
    run: Callable[[Array, Array], Array]

    def __call__(self, image: Array, rays: Array) -> tuple[Array, ...]:
        result = self.run(image, rays)
        return result if isinstance(result, tuple) else (result,)  # The peers give depth alone.


def in_torch(network: Callable, device: str) -> Callable:
    @torch.inference_mode()
    def run(image: Array, _: Array) -> Array:
        return network(torch.from_numpy(image[None]).to(device))[0].cpu().numpy()

    return run


def gpu_peers(stock: Stock) -> Iterator[tuple[str, Callable]]:
    half = stock.half().cuda()
    yield "transformers, fp16", in_torch(half, "cuda")
    for mode in ("default", "reduce-overhead"):
        yield (
            f"transformers, fp16, compiled ({mode})",
            in_torch(torch.compile(half, mode=mode), "cuda"),
        )


def cpu_peers(stock: Stock, size: int) -> Iterator[tuple[str, Callable]]:
    import onnxruntime
    import openvino

    yield "transformers", in_torch(stock, "cpu")
    example = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    with tempfile.TemporaryDirectory() as scratch:
        path = f"{scratch}/stock.onnx"
        torch.onnx.export(stock, (example,), path, input_names=["image"], dynamo=False)
        session = onnxruntime.InferenceSession(path)
        from_onnx = openvino.compile_model(path, "CPU")
    converted = openvino.convert_model(torch.export.export(stock, (example,)))
    from_torch = openvino.compile_model(converted, "CPU")
    yield "ONNX Runtime", lambda image, _: session.run(None, {"image": image[None]})[0][0]
    yield "OpenVINO, from ONNX", lambda image, _: from_onnx(image[None])[0][0]
    yield "OpenVINO, from torch", lambda image, _: from_torch(image[None])[0][0]


def frames_of(folder: Path, count: int) -> list[Array]:
    return [rgb for rgb, _ in sampled_frames(folder, count)]


def compare(runtimes: dict[str, Runtime], exact: Runtime, frames: list[Array]) -> dict:
    """Each runtime's median milliseconds, and its agreement with the fp32 model."""
    estimators = {name: DepthEstimator(each) for name, each in runtimes.items()}
    truths = list(map(DepthEstimator(exact), frames))
    seconds, depths = ({name: [] for name in runtimes} for _ in range(2))
    for estimator in estimators.values():
        for _ in range(3):
            _ = estimator(frames[0]).depth
    for rgb in frames:
        for name, estimator in estimators.items():
            time.sleep(PAUSE)
            turn = []
            while sum(turn) < TURN:
                start = time.perf_counter()
                frame = estimator(rgb)
                _ = frame.depth
                turn.append(time.perf_counter() - start)
            seconds[name] += turn
            depths[name].append(frame.view_depth)
    truth = np.stack([frame.view_depth for frame in truths])
    valid = np.stack([frame.view.from_frame.valid for frame in truths])
    return {
        name: (
            1e3 * np.median(seconds[name]),
            Agreement.between(np.stack(depths[name]), truth, valid),
        )
        for name in runtimes
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="a ViT's .safetensors file")
    parser.add_argument("ours", type=Path, nargs="*", help="exports and engines of it")
    parser.add_argument("--frames", type=Path, default=BUNDLED, help="default: simulated ones")
    parser.add_argument("--count", type=int, default=20)
    args = parser.parse_args()
    reuse_freed_memory()  # As `mde` does. All sides gain from it.
    network, card = load_network(args.weights)
    card, stock = card.for_any_scope(), Stock(args.weights)
    on_gpu = torch.cuda.is_available()
    peers = dict(gpu_peers(stock) if on_gpu else cpu_peers(stock, card.input_size))
    backends = [load_backend(args.weights, "torch"), *map(load_backend, args.ours)]
    runs = peers | {f"mde_ros: {describe(backend)}": backend for backend in backends}
    runtimes = {name: Runtime(card, run) for name, run in runs.items()}
    exact = Runtime(card, TorchBackend(network, card))
    results = compare(runtimes, exact, frames_of(args.frames, args.count))
    fastest = min(results[name][0] for name in peers)
    print("| Runtime | ms | Against the fastest peer | Off fp32: mean | 99th percentile |")
    print("|---|---|---|---|---|")
    for name, (ms, off) in results.items():
        print(f"| {name} | {ms:.4g} | {fastest / ms:.2f}x | {off.mean:.2%} | {off.tail:.2%} |")


if __name__ == "__main__":
    main()

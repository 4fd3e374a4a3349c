"""Times one joint training step against the paper's procedure, interleaved, on random frames.

The paper's step is rebuilt on the `transformers` network: fp32, plain attention, and three full
passes (synthetic, real, and real again without gradients).
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
from table1 import RECIPES
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config

from mde_core.model.dpt import VitDpt
from mde_core.train.data.batch import Batch
from mde_core.train.depth_optimizer import depth_optimizer
from mde_core.train.loop import Loop, Plan
from mde_core.train.machines import accelerated, place
from mde_core.train.methods import alignment
from mde_core.train.methods.losses import silog
from mde_core.train.methods.objective import Objective
from mde_core.train.recipe import read_recipe
from mde_core.utils.memory import reuse_freed_memory

RANGE = 0.1


def papers_step(synthetic: Batch, real: Batch) -> Callable[[], object]:
    backbone = Dinov2Config(
        hidden_size=384,
        num_attention_heads=6,
        image_size=synthetic.image.shape[1],
        out_indices=[3, 6, 9, 12],
        reshape_hidden_states=False,
    )
    config = DepthAnythingConfig(backbone_config=backbone, depth_estimation_type="metric")
    network = DepthAnythingForDepthEstimation(config).to(real.image.device).train()
    network.backbone.set_attn_implementation("eager")
    discriminator = alignment.Discriminator(384).to(real.image.device)
    adamw = torch.optim.AdamW(network.parameters(), 5e-6)
    adam = torch.optim.Adam(discriminator.parameters(), 1e-4)
    inputs = [(batch.image.permute(0, 3, 1, 2) / 255).contiguous() for batch in (synthetic, real)]

    def full_pass(pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        maps, side = network.backbone(pixels).feature_maps, pixels.shape[-1] // 14
        return network.head(network.neck(maps, side, side), side, side) * RANGE, maps[-1][:, 0]

    def step() -> float:
        adamw.zero_grad()
        adam.zero_grad()
        depth, latent = full_pass(inputs[0])
        _, real_latent = full_pass(inputs[1])
        with torch.no_grad():
            full_pass(inputs[1])
        alignment.discriminator_loss(discriminator, latent, real_latent).backward()
        adam.step()
        loss = silog(depth, synthetic.depth, RANGE)
        loss = loss + alignment.adversarial_loss(discriminator, real_latent)
        loss = loss + alignment.consistency_loss(latent, real_latent)
        loss.backward()
        adamw.step()
        return loss.item()

    return step


def random_batch(count: int, size: int, device: torch.device) -> Batch:
    image = torch.randint(0, 256, (count, size, size, 3), dtype=torch.uint8, device=device)
    depth = 0.005 + 0.05 * torch.rand(count, size, size, device=device)
    return Batch(image, torch.ones(count, 3, size, size, device=device), depth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=518)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    reuse_freed_memory()  # As `mde` does. Both sides gain from it.
    recipe = read_recipe(RECIPES / "proposed.yaml")
    with accelerated() as accelerator:
        batches = [random_batch(args.batch, args.size, accelerator.device) for _ in range(2)]
        network = VitDpt("vits", args.size, RANGE)
        objective = Objective(network, RANGE, recipe.loss, recipe.adaptation)
        place(objective, accelerator)
        plan = Plan(1000, args.batch, 1000, recipe.schedule.precision)
        loop = Loop(accelerator, objective, depth_optimizer(objective, recipe), plan)
        steps = {"paper": papers_step(*batches), "ours": lambda: loop.step([batches], 1)}
        times: dict[str, list[float]] = {name: [] for name in steps}
        for _ in range(1 + args.repeats):
            for name, step in steps.items():
                start = time.perf_counter()
                step()
                if torch.cuda.is_available():
                    torch.cuda.synchronize()
                times[name].append(time.perf_counter() - start)
    paper, ours = (np.median(seconds[1:]) for seconds in times.values())
    print(
        f"ViT-S, {args.size} px, {args.batch} + {args.batch} frames, on {accelerator.device}: "
        f"paper {paper:.2f} s, ours {ours:.2f} s, {paper / ours:.2f} times as fast"
    )


if __name__ == "__main__":
    main()

"""The training loop."""

from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from tqdm import tqdm

from mde_core.arrays import Array
from mde_core.errors import InputError, ModelError
from mde_core.estimator import DepthEstimator
from mde_core.evaluation.sequences import score_sequences
from mde_core.model.card import ModelCard, Provenance
from mde_core.model.compact import CompactNet
from mde_core.model.weights import load_network, save_network
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.train.augment import augment
from mde_core.train.losses import depth_loss
from mde_core.train.optimizer import Optimizer
from mde_core.train.recipe import Recipe, Schedule
from mde_core.train.run import Run
from mde_core.train.samples import Samples
from mde_core.train.sources import gather_sequences
from mde_core.units import MM

# A model serves scopes up to this ratio narrower or wider than those it learnt from.
FOV_MARGIN = 1.1


def train(recipe: Recipe, folder: Path) -> Path:
    """Train, or resume, and return the model's path."""
    torch.manual_seed(recipe.seed)
    start = recipe.model.start_from
    network, parent = load_network(Path(start).expanduser()) if start else (CompactNet(), None)
    run = Run(folder, recipe)
    training, validation = gather_sequences(recipe)
    samples = Samples(training, recipe.model.input_size, run.cache)
    if len(samples) == 0:
        raise InputError("no training frame has both a picture and a known depth")
    card = _card(recipe, samples, parent)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.train().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = Optimizer(network, recipe.schedule.weight_decay)
    done, steps = run.restore(samples.fingerprint, network, optimizer), recipe.schedule.steps
    # Validation may use any scope, also one that the finished model will refuse.
    validator = DepthEstimator(TorchBackend(network, replace(card, fov_deg=(1.0, 180.0))))

    losses = []
    for step in tqdm(range(done + 1, steps + 1), "train", steps, initial=done, unit="step"):
        image, rays, truth = (torch.from_numpy(a).to(device) for a in _batch(samples, recipe, step))
        loss = depth_loss(network(image, rays), truth, card.max_depth, recipe.loss)
        if not loss.isfinite():
            raise ModelError(f"the loss is not finite at step {step}; lower the learning rate")
        loss.backward()
        optimizer.step(_learning_rate(recipe.schedule, step))
        losses.append(loss.item())
        if step % recipe.schedule.checkpoint_every == 0 or step == steps:
            run.save(step, samples.fingerprint, network, optimizer)
            network.eval()
            scores = score_sequences(validator, validation)
            network.train()
            run.log(step=step, loss=float(np.mean(losses)), **asdict(scores))
            tqdm.write(f"step {step}: loss {np.mean(losses):.4f}; validation {scores}")
            losses.clear()
    save_network(run.model, network, card)
    run.drop_cache()
    return run.model


def _card(recipe: Recipe, samples: Samples, parent: ModelCard | None) -> ModelCard:
    narrowest, widest = samples.degrees.min() / FOV_MARGIN, samples.degrees.max() * FOV_MARGIN
    simulated = all(source.simulate for source in recipe.train)
    steps = recipe.schedule.steps
    if parent:
        simulated &= parent.provenance.simulation_only
        steps += parent.provenance.steps
    return ModelCard(
        name=recipe.model.name,
        architecture=recipe.model.architecture,
        input_size=recipe.model.input_size,
        max_depth=recipe.model.max_depth_mm * MM,
        fov_deg=(float(np.floor(narrowest)), float(min(np.ceil(widest), 171))),
        provenance=Provenance(recipe.model.learnt_from, simulated, steps),
    )


def _learning_rate(schedule: Schedule, step: int) -> float:
    """A short warm-up, a plateau, then a straight line to zero."""
    progress = (step - 0.5) / schedule.steps
    return schedule.learning_rate * min(progress / 0.02, 1.0, (1 - progress) / 0.7)


def _batch(samples: Samples, recipe: Recipe, step: int) -> tuple[Array, Array, Array]:
    """A function of the step alone, so that a resumed run repeats an unbroken one."""
    size, count = recipe.schedule.batch_size, len(samples)
    drawn = range((step - 1) * size, step * size)
    indices = [_epoch_order(recipe.seed, n // count, count)[n % count] for n in drawn]
    batch = samples.batch(np.array(indices))
    rng = np.random.default_rng([recipe.seed, 1, step])
    for image, rays, depth in zip(*batch, strict=True):
        augment(image, rays, depth, rng)
    return batch


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, count: int) -> Array:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)

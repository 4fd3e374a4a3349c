"""The one training loop, for depth networks and for CUT."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from mde_core.train.data.batch import Batch
from mde_core.train.data.batches import Streams
from mde_core.train.machines import autocast
from mde_core.train.monitor import Monitor, Review
from mde_core.train.optimizer import Optimizer
from mde_core.train.recipe import Precision
from mde_core.train.run import Run
from mde_core.utils.errors import InputError, ModelError

# In the saved state, the network's tensors have the names that they have in a model file.
NETWORK = "network."
# Between checkpoints the state is saved too, so that an interruption costs little.
SAVE_PERIOD, SAVING_SHARE = 60.0, 0.02


@dataclass(frozen=True)
class Plan:
    steps: int
    batch_size: int  # Over all processes and accumulated passes.
    checkpoint_every: int
    precision: Precision
    accumulate: int = 1

    def pass_size(self, processes: int, at_least: int = 1) -> int:
        size, rest = divmod(self.batch_size, processes * self.accumulate)
        if rest or size < at_least:
            raise InputError(
                f"a batch of {self.batch_size} does not split over {processes} processes x "
                f"{self.accumulate} accumulated passes into equal parts of {at_least} or more"
            )
        return size


class Loop:
    def __init__(
        self, accelerator: Accelerator, objective: nn.Module, optimizer: Optimizer, plan: Plan
    ) -> None:
        """`objective` takes a batch from each domain, and gives named loss terms."""
        self._accelerator, self._plan = accelerator, plan
        self._objective, self._optimizer = objective, optimizer
        self._shared = accelerator.prepare_model(objective.train())
        self._autocast = autocast(plan.precision, accelerator.device)
        self._save_due = time.monotonic() + SAVE_PERIOD

    def fit(self, run: Run, streams: Streams, review: Callable[[int], Review]) -> None:
        """`review` runs at each checkpoint, in the first process only."""
        plan, leads = self._plan, self._accelerator.is_main_process
        done = self._resume(run, streams.fingerprint)
        device = self._accelerator.device
        feed = streams.batches(self._places(done), device)
        with (
            closing(Monitor(run, done, plan.steps, device.type))
            if leads
            else nullcontext() as monitor
        ):
            for step in range(done + 1, plan.steps + 1):
                started = time.perf_counter()
                passes = list(islice(feed, plan.accumulate))
                loaded = time.perf_counter()
                terms = self.step(passes, step)
                if monitor is None:
                    continue
                monitor.step(step, terms, loaded - started, time.perf_counter() - started)
                if step % plan.checkpoint_every == 0 or step == plan.steps:
                    self._check_weights(step)
                    self._objective.eval()
                    monitor.checkpoint(step, review(step))
                    self._objective.train()
                    self._save(run, step, streams)
                elif time.monotonic() > self._save_due:
                    self._check_weights(step)
                    self._save(run, step, streams)
            if monitor and plan.steps == 0:
                self._objective.eval()
                monitor.checkpoint(0, review(0))

    def step(self, passes: list[list[Batch]], number: int) -> dict[str, float]:
        """One update. Returns each term's mean over all passes and processes."""
        accelerator, losses = self._accelerator, []
        for batches in passes:
            with nullcontext() if batches is passes[-1] else accelerator.no_sync(self._shared):
                with self._autocast:
                    terms = self._shared(*batches)
                values = torch.stack(list(terms.values()))
                (values.sum() / len(passes)).backward()
            losses.append(values.detach())
        means = accelerator.reduce(torch.stack(losses).mean(dim=0), "mean").tolist()
        result = dict(zip(terms, means, strict=True))
        if broken := [name for name, value in result.items() if not np.isfinite(value)]:
            self._check_weights(number - 1)
            raise ModelError(_diverged(f"the {' and '.join(broken)} loss", number))
        self._optimizer.step((number - 0.5) / self._plan.steps)
        return result

    def _save(self, run: Run, step: int, streams: Streams) -> None:
        started = time.monotonic()
        run.save(step, streams.fingerprint, self._state())
        self._save_due = started + max(SAVE_PERIOD, (time.monotonic() - started) / SAVING_SHARE)

    def _places(self, done: int) -> Iterator[range]:
        """This process's share of each pass."""
        plan, processes = self._plan, self._accelerator.num_processes
        size = plan.pass_size(processes)
        first = done * plan.batch_size + self._accelerator.process_index * size
        for start in range(first, plan.steps * plan.batch_size, processes * size):
            yield range(start, start + size)

    def _check_weights(self, step: int) -> None:
        for name, weight in self._objective.named_parameters():
            if not weight.isfinite().all():
                raise ModelError(_diverged(f"the weight {name}", step))

    def _state(self) -> Iterator[tuple[str, Tensor]]:
        for name, tensor in chain(self._objective.state_dict().items(), self._optimizer.state()):
            yield name.removeprefix(NETWORK), tensor

    def _resume(self, run: Run, data: str) -> int:
        """Load the last saved state, if there is one, and return the steps already done."""
        done, saved_data, stored = run.saved() or (0, data, {})
        if self._accelerator.is_main_process:
            run.forget_after(done)
            if saved_data != data:
                run.log(step=done, note="resumed on changed training files")
        if stored:
            names = self._objective.state_dict().keys()
            tensors = {
                name if name.partition("/")[0] in names else NETWORK + name: tensor
                for name, tensor in stored.items()
            }
            self._objective.load_state_dict({name: tensors.pop(name) for name in names})
            self._optimizer.load_state(tensors)
        return done


def _diverged(what: str, step: int) -> str:
    return f"{what} is not finite at step {step}; lower the learning rate, or train in fp32"

"""What a run shows of itself: a progress bar, TensorBoard, and the log."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from mde_core.train.run import Run
from mde_core.utils.arrays import Array


@dataclass(frozen=True)
class Review:
    scores: dict[str, float]
    pictures: dict[str, Array]
    text: str = ""


class Monitor:
    def __init__(self, run: Run, done: int, steps: int, device: str) -> None:
        self._run = run
        if done:
            tqdm.write(f"resuming after step {done}")
        self._board = SummaryWriter(run.folder / "tensorboard", purge_step=done + 1)
        self._bar = tqdm(desc=f"train on {device}", total=steps, initial=done, unit="step")
        self._history: dict[str, list[float]] = defaultdict(list)

    def step(self, step: int, terms: dict[str, float], loading: float, seconds: float) -> None:
        total = sum(terms.values())
        for name, value in terms.items():
            self._board.add_scalar(f"loss/{name}", value, step)
        timing = {"step_seconds": seconds, "loading_seconds": loading}
        for name, value in {"loss": total, **terms, **timing}.items():
            self._history[name].append(value)
        self._bar.set_postfix(loss=f"{total:.3f}", refresh=False)
        self._bar.update()

    def checkpoint(self, step: int, review: Review) -> None:
        means = {name: float(np.mean(values)) for name, values in self._history.items()}
        self._history.clear()
        self._run.log(step=step, **means, **review.scores)
        for name, value in review.scores.items():
            self._board.add_scalar(f"validation/{name}", value, step)
        for name, picture in review.pictures.items():
            self._board.add_image(name, picture, step, dataformats="HWC")
        self._board.flush()
        loss = f"loss {means['loss']:.4f}; " if means else ""
        tqdm.write(f"step {step}: {loss}{review.text}")

    def close(self) -> None:
        self._bar.close()
        self._board.close()

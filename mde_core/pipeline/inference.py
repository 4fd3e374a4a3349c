"""One run of the network, whose outputs both screen a picture and give its depth."""

import numpy as np

from mde_core.runtime.backend import Backend
from mde_core.utils.arrays import Array
from mde_core.utils.errors import ModelError
from mde_core.view.preprocessing import Preprocessed
from mde_core.view.recognition import Recognition


class Inference:
    """Make one for each frame. The network runs when an output is first needed."""

    def __init__(self, backend: Backend, screening_threshold: float) -> None:
        self._backend, self._threshold = backend, screening_threshold
        self._outputs: dict[str, Array] = {}
        self.recognition: Recognition | None = None

    def __call__(self, ready: Preprocessed) -> dict[str, Array]:
        """The outputs, by their names in `ModelCard.outputs`."""
        return self._outputs or self.run(ready.image, ready.view.rays)

    def screen(self, ready: Preprocessed) -> str | None:
        """Why the model finds that the picture holds no depth, if it does."""
        self(ready)
        return self.refusal

    def run(self, image: Array, rays: Array) -> dict[str, Array]:
        card, outputs = self._backend.card, self._backend(image, rays)
        if not all(np.isfinite(each).all() for each in outputs):
            raise ModelError("the model's output is not finite")
        self._outputs = dict(zip(card.outputs, outputs, strict=True))
        self.recognition = Recognition.of(self._outputs) if card.recognition else None
        return self._outputs

    @property
    def refusal(self) -> str | None:
        return self.recognition.refusal(self._threshold) if self.recognition else None

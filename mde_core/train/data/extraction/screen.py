"""The bundled model's screening, for frames that need have no calibration."""

import cv2
import numpy as np

from mde_core.pipeline.inference import Inference
from mde_core.runtime.choice import load_backend
from mde_core.view.preprocessing import Preprocessed

TYPICAL_FOV = np.radians(100.0)


class BundledScreen:
    """Judges square crops. What a picture shows depends little on its lens, so one is assumed."""

    def __init__(self, threshold: float) -> None:
        self._backend, self._threshold = load_backend(None, "openvino"), threshold
        self._size = (self._backend.card.input_size,) * 2
        steps = np.linspace(-TYPICAL_FOV / 2, TYPICAL_FOV / 2, self._size[0])
        self._angles = np.meshgrid(steps, steps)

    def __call__(self, ready: Preprocessed) -> str | None:
        image, covered = (
            cv2.resize(each, self._size, interpolation=cv2.INTER_AREA)
            for each in (ready.image, ready.view.rays[2])
        )
        valid = covered > 0.999
        inference = Inference(self._backend, self._threshold)
        inference.run(image * valid[..., None], np.array([*self._angles, valid], np.float32))
        return inference.refusal

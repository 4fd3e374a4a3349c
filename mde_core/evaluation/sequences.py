"""Scores an estimator on labelled sequence folders."""

from collections.abc import Iterable
from pathlib import Path

from mde_core.camera import Camera
from mde_core.estimator import DepthEstimator
from mde_core.evaluation.metrics import Scores, mean_scores, score_frame
from mde_core.io import sequence
from mde_core.io.images import list_images


def score_sequences(estimator: DepthEstimator, folders: Iterable[Path]) -> Scores:
    frames = []
    for folder in folders:
        estimator.reset()
        camera = Camera.from_yaml(folder / sequence.CAMERA)
        for image in list_images(folder / sequence.IMAGES):
            rgb, truth = sequence.read_labelled(image)
            frames.append(score_frame(estimator(rgb, camera).depth, truth))
    return mean_scores(frames)

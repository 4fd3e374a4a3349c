"""Scores an estimator on labelled clips."""

import numpy as np
from tqdm import tqdm

from mde_core.evaluation.metrics import Scores, mean_scores, score_frame
from mde_core.io.sources import sequence
from mde_core.io.sources.clip import Clip
from mde_core.pipeline.estimator import DepthEstimator


def score_clips(estimator: DepthEstimator, clips: list[Clip]) -> tuple[Scores, Scores]:
    """Scores on the paper's mask (every pixel, in a clip with none) and on its boundary mask."""
    overall: list[Scores] = []
    boundary: list[Scores] = []
    bar = tqdm(None, "score", sum(len(clip.images) for clip in clips), False, unit="frame", delay=2)
    for clip in clips:
        estimator.reset()
        camera = clip.camera()
        for index in range(len(clip.images)):
            bar.update()
            rgb, truth = clip.read(index)
            assert truth is not None
            depth = estimator(rgb, camera).depth
            mask = clip.region(index, sequence.MASK, truth.shape)
            overall.append(score_frame(depth, truth if mask is None else np.where(mask, truth, 0)))
            if (rim := clip.region(index, sequence.BOUNDARY, truth.shape)) is not None:
                boundary.append(score_frame(depth[rim], truth[rim]))
    bar.close()
    return mean_scores(overall), mean_scores(boundary)

"""Scores a model on labelled sequence folders, with no rescaling."""

import argparse
from pathlib import Path

from mde_core import DepthEstimator
from mde_core.evaluation.sequences import score_clips
from mde_core.io.clip import find_clips

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each is scored by itself")
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    args = parser.parse_args()
    estimator = DepthEstimator.load(args.model)
    for folder in args.folders:
        overall, boundary = score_clips(estimator, find_clips(folder, labelled=True))
        print(f"{folder}: {overall}\n  on the boundary mask: {boundary}")

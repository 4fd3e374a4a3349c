"""Scores a model on labelled sequence folders, with no rescaling."""

import argparse
from pathlib import Path

from mde_core import DepthEstimator
from mde_core.evaluation.sequences import score_sequences
from mde_core.io.sequence import find_sequences

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each gets one line of scores")
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    args = parser.parse_args()
    estimator = DepthEstimator.load(args.model)
    for folder in args.folders:
        if not (sequences := find_sequences(folder)):
            parser.error(f"{folder} holds no sequence")
        print(f"{folder}: {score_sequences(estimator, sequences)}")

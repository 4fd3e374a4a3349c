from typing import Any

from mde_core.evaluation.run import score_sources


def score_clips(estimator: Any, sources: Any) -> Any:
    return score_sources(estimator, sources)[::2]

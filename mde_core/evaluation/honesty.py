from mde_core.evaluation.metrics import score_uncertainty  # noqa: F401

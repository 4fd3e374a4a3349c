from mde_core.train.data.sets import gather_sources as gather_clips  # noqa: F401

"""Tells one wild stamp from a clock that starts again."""


def is_out_of_line(before: float | None, stamp: float, after: float | None) -> bool:
    """Whether its neighbours follow one another, and it does not lie between them."""
    if after is None:
        return False
    before = min(after, stamp) if before is None else before
    return before <= after and not before <= stamp <= after

"""Finds every fault in the data before the first step, and reports them together."""

from collections.abc import Iterator
from pathlib import Path

from mde_core.geometry.optics import Optics, lens_difference
from mde_core.io.sources.seekable import SeekableSource
from mde_core.model.card import ANY_FOV
from mde_core.sim.dataset import is_rendered
from mde_core.train.data.samples import Samples
from mde_core.utils.errors import InputError

# A compact model serves scopes up to this ratio narrower or wider than those it learnt from.
FOV_MARGIN = 1.1
PROBLEMS_SHOWN = 5


def report(problems: list[str], listing: Path) -> None:
    """Raise the faults, if there are any. A long list of them is written to `listing`."""
    listing.unlink(missing_ok=True)
    if not problems:
        return
    rest = ""
    if len(problems) > PROBLEMS_SHOWN:
        listing.write_text("\n".join(problems) + "\n")
        rest = f"; all {len(problems)} are listed in {listing}"
    raise InputError(f"faults in the data: {'; '.join(problems[:PROBLEMS_SHOWN])}{rest}")


def file_problems(name: str, samples: Samples) -> Iterator[str]:
    for source, summary in zip(samples.sources, samples.summaries, strict=True):
        yield from summary.problems
        if source.truth_count and not (summary.problems or is_rendered(source.path)):
            try:
                source.labels.check_unit()
            except InputError as error:
                yield str(error)
    if samples.sources and not len(samples) and not any(s.problems for s in samples.summaries):
        yield f"every {name} frame is blank, or has no known depth"


def leaks(learnt: list[SeekableSource], scored: list[SeekableSource]) -> Iterator[str]:
    folders = {source.path for source in learnt}
    images = {image for source in learnt for image in source.frame_files()}
    for source in scored:
        # In a split file, an unlabelled source is named by its images' folder.
        places = {source.path, *(image.parent for image in source.frame_files())}
        if places & folders or not images.isdisjoint(source.frame_files()):
            yield (
                f"{source.path} is in both the training and the validation set (split by "
                "sequence or patient, never by frame)"
            )


def lenses(*sets: Samples) -> dict[Path, Optics]:
    """Return the optics of each source that has a calibration, by its folder."""
    pairs = (pair for each in sets for pair in zip(each.sources, each.summaries, strict=True))
    return {source.path: summary.optics for source, summary in pairs if summary.optics}


def lens_problems(scopes: dict[Path, Optics]) -> Iterator[str]:
    """Yield a line for each lens that differs from the first."""
    origin = next(iter(scopes), Path())
    for folder, optics in scopes.items():
        if difference := lens_difference(optics.camera, scopes[origin].camera):
            yield (
                f"the lens of {folder} differs from that of {origin}: {difference} "
                "(render with --like the real frames)"
            )


def served_degrees(train: Samples) -> tuple[float, float]:
    degrees = [summary.degrees for summary in train.summaries if summary.degrees] or ANY_FOV
    return min(degrees) / FOV_MARGIN, max(degrees) * FOV_MARGIN


def coverage_problems(train: Samples, real: Samples) -> Iterator[str]:
    narrowest, widest = served_degrees(train)
    for source, summary in zip(real.sources, real.summaries, strict=True):
        if summary.degrees and not narrowest <= summary.degrees <= widest:
            yield (
                f"the lens of {source.path} spans {summary.degrees:.0f} degrees, and the labelled "
                f"views cover {narrowest:.0f} to {widest:.0f}"
            )

"""One `mde adapt`: label, plan, train, export and check. A stage that is done is not repeated."""

import shutil
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import msgspec

from mde_core.evaluation.gallery import Snapshot
from mde_core.evaluation.report.examples import address, depth_picture
from mde_core.evaluation.report.page import template
from mde_core.evaluation.run import short_names
from mde_core.export.onnx_export import export_onnx
from mde_core.io.sources.source import FrameSource, file_for
from mde_core.model.card import ModelCard
from mde_core.pipeline.ct_scaler import MISFIT, CtScaler, read_ct
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.runtime.model_files import BUNDLED_NAME, is_bundled, model_file, read_card
from mde_core.train.adaptation.check import Check, check
from mde_core.train.adaptation.clips import Clips
from mde_core.train.adaptation.labels import LabelCounts, write_labelled
from mde_core.train.adaptation.plan import Budget, write_recipe
from mde_core.train.recipe import read_recipe
from mde_core.train.trainer import train
from mde_core.utils.errors import CalibrationError, InputError, ModelError
from mde_core.utils.files.folders import appearing_whole, atomic_path, locked, require_empty
from mde_core.utils.files.text import printable
from mde_core.utils.progress import Throttled
from mde_core.view.content.framing import Framing

RECORD, FRAMES, COUNTS, RECIPE, RUN = ".adapt.json", "frames", "counts.json", "recipe.yaml", "run"
WEIGHTS, GRAPH, REPORT = "model.safetensors", "model.onnx", "report.html"
FRAMES_TRIED = 30  # To learn whether the starting model serves the scope.


@dataclass(frozen=True)
class Job:
    sources: list[FrameSource]
    framing: Framing
    model: Path | None
    ct: Path | None
    seconds: float
    command: str  # All that the user asked for. A run resumes only under the same.


class _Record(msgspec.Struct, frozen=True):
    """What a resumed run must take over, since the machine's speed varies."""

    command: str
    sample_seconds: float


def adapt(job: Job, out: Path) -> Check:
    """Write the adapted model and its report, or resume that, and return the held-out check."""
    start = _starting_card(job.model)
    for source in job.sources:
        if not source.calibrated:
            raise CalibrationError(
                f"{source.path} has no calibration, and the renders need the lens: give "
                "--camera YAML, or --fov DEG"
            )
        if job.ct:
            read_ct(file_for(source, job.ct))  # A wrong file must not wait for the labelling.
    out = out.resolve()
    with locked(out):
        budget = _claim(job, start, out)
        share = budget.frames / sum(source.count for source in job.sources)
        clips = [Clips.of(source.count, share) for source in job.sources]
        teacher = _teacher(job, start)
        try:
            counts = [_labelled(job, n, clips[n], teacher, start, out) for n in range(len(clips))]
        except (CalibrationError, InputError):
            _unclaim(out)  # The user will put the command right, and it is then another.
            raise
        if not (out / RECIPE).exists():
            parent = BUNDLED_NAME if is_bundled(job.model) else str(model_file(job.model).resolve())
            labelled, origin = sum(each.labelled for each in counts), _origin(counts, teacher.card)
            write_recipe(out / RECIPE, budget, parent, out / FRAMES, labelled, origin)
        recipe = read_recipe(out / RECIPE)
        if not (out / RUN / WEIGHTS).exists():
            train(recipe, out / RUN)
        with atomic_path(out / WEIGHTS) as partial:
            shutil.copyfile(out / RUN / WEIGHTS, partial)
        export_onnx(out / WEIGHTS, out / GRAPH, "fp32", None, Throttled())
        adapted = DepthEstimator.load(out / GRAPH, "openvino", job.framing)
        held_out = [(each, own.held_out) for each, own in zip(job.sources, clips, strict=True)]
        found = check(held_out, teacher, adapted, job.ct)
        page = template("adaptation.html").render(
            check=found,
            teacher=teacher.card,
            adapted=adapted.card,
            steps=recipe.schedule.steps,
            inputs=zip(short_names([each.path for each in job.sources]), counts, strict=True),
            examples=[_pictures(each) for each in found.examples],
        )
        with atomic_path(out / REPORT) as partial:
            partial.write_text(page, encoding="utf-8")
    return found


def _starting_card(model: Path | None) -> ModelCard:
    path = model_file(model)
    if not is_bundled(model) and path.suffix.lower() != ".safetensors":
        raise ModelError(f"adaptation starts from a .safetensors model, not from {path.name}")
    if (card := read_card(path)).translator:
        raise ModelError(f"{path} has a translator in front; start from the model without it")
    return card


def _claim(job: Job, start: ModelCard, out: Path) -> Budget:
    """Start in an empty folder, or take up the same run."""
    if not (out / RECORD).exists():
        require_empty(out)
        budget = Budget.measure(start, job.seconds)
        with atomic_path(out / RECORD) as partial:
            partial.write_bytes(msgspec.json.encode(_Record(job.command, budget.sample_seconds)))
        return budget
    if (out / REPORT).exists():
        raise InputError(f"{out} holds a finished adaptation; choose another --out")
    try:
        record = msgspec.json.decode((out / RECORD).read_bytes(), type=_Record)
    except msgspec.DecodeError as error:
        raise InputError(f"{out / RECORD} is damaged; choose another --out") from error
    if record.command != job.command:
        raise InputError(
            f"{out} holds an adaptation with other inputs or options; repeat its command, or "
            "choose another --out"
        )
    return Budget(start, job.seconds, record.sample_seconds)


def _unclaim(out: Path) -> None:
    if not (out / RECIPE).exists():
        shutil.rmtree(out / FRAMES, ignore_errors=True)
        (out / RECORD).unlink()


def _teacher(job: Job, start: ModelCard) -> DepthEstimator:
    """Return the starting model if it gives depth for this scope, and else the bundled one."""
    if not is_bundled(job.model):
        try:
            start.require_airway_scale()
            teacher = DepthEstimator.load(job.model, framing=job.framing)
            for item in islice(job.sources[0], FRAMES_TRIED):
                if not teacher(item.rgb, item.calibration).refusal:
                    break
            return teacher
        except (CalibrationError, ModelError):
            print(
                f"{start.name} gives no depth for this scope, so the bundled model teaches it, and "
                "is the one to beat",
                file=sys.stderr,
            )
    return DepthEstimator.load(framing=job.framing)


def _labelled(
    job: Job, index: int, clips: Clips, teacher: DepthEstimator, start: ModelCard, out: Path
) -> LabelCounts:
    source, folder = job.sources[index], out / FRAMES / f"{index:03d}"
    if not folder.exists():
        teacher.ct_scaler = CtScaler(read_ct(file_for(source, job.ct))) if job.ct else None
        with appearing_whole(folder) as hidden:
            counts = write_labelled(source, clips.learnt, teacher, start.input_size, hidden)
            (hidden / COUNTS).write_bytes(msgspec.json.encode(counts))
    counts = msgspec.json.decode((folder / COUNTS).read_bytes(), type=LabelCounts)
    if job.ct and not (counts.ct_fits and counts.localized):
        warning = f"warning: {source.path}: {counts.localized} frames were localized: {MISFIT}"
        print(printable(warning), file=sys.stderr)
    return counts


def _pictures(example: Snapshot) -> list[str]:
    """Return the addresses of a frame, and of its depth before and after."""
    depths = (depth_picture(depth) for depth in example.depths if depth is not None)
    return [address(picture) for picture in (example.rgb, *depths)]


def _origin(counts: list[LabelCounts], teacher: ModelCard) -> str:
    """Say what the model learns from. Files are not named, since their names may be a patient's."""
    evidence = [
        "their shading",
        *["a CT"] * any(each.localized for each in counts),
        *["poses"] * any(each.pose_scaled for each in counts),
    ]
    return (
        f"{sum(each.labelled for each in counts)} frames of video from one scope with a lens of "
        f"{counts[0].degrees:.0f} degrees, labelled by model {teacher.name} with "
        f"{' and '.join(evidence)}, and procedural airways rendered through that lens"
    )

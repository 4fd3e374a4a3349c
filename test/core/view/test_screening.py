import cv2
import numpy as np
import pytest
from factories import border_mask
from skimage import data

from mde_core import DepthEstimator, FieldOfView, Framing, MdeError
from mde_core.io.sources.factory import open_input
from mde_core.pipeline.outputs.topics import status
from mde_core.pipeline.pipeline import FrameResult
from mde_core.utils.arrays import length, pixel_grid
from mde_core.utils.files.images import write_image
from mde_core.view.preprocessing import Preprocessor

SIDE, LENS = 320, FieldOfView(100)
RADIUS = length(pixel_grid(SIDE, SIDE) / SIDE - (0.45, 0.55))[..., None]


def colour_bars(rng):
    bars = [[7, 6, 3, 2, 5, 4, 1, 0]] & np.array([[4], [2], [1]]) > 0
    return np.tile(bars.T.repeat(SIDE // 8, axis=0) * 191, (SIDE, 1, 1))


def cluttered_room(rng):
    picture = np.full((SIDE, SIDE, 3), 120, np.uint8)
    for _ in range(300):
        corner = rng.integers(0, SIDE, 2)
        colour = rng.integers(30, 220) + rng.integers(-20, 20, 3)
        cv2.rectangle(picture, corner, corner + rng.integers(-50, 50, 2), colour.tolist(), -1)
    return picture


PICTURES = {
    "too dark": lambda rng: 18 * np.exp(-6 * RADIUS**2) * (1, 0.9, 0.9),
    "washed out": lambda rng: 255 - 1500 * np.maximum(RADIUS - 0.38, 0) ** 1.5 * (0.3, 1, 1),
    "against the wall": lambda rng: np.exp(-2 * RADIUS**2) * (230, 70, 50),
    "test pattern": colour_bars,
    "outside the patient": cluttered_room,
}


def captured(picture, border, rng):
    noisy = picture + rng.normal(0, 2, (SIDE, SIDE, 3))
    return (noisy.clip(0, 255) * border_mask(border, SIDE, SIDE)[..., None]).astype(np.uint8)


@pytest.mark.parametrize("border", ["none", "circle"])
@pytest.mark.parametrize("reason", PICTURES)
def test_the_rules_refuse_a_picture_with_its_reason(rng, reason, border):
    preprocess = Preprocessor(128, Framing(), "equidistant")
    assert reason in preprocess(captured(PICTURES[reason](rng), border, rng), LENS).refusal


@pytest.mark.parametrize("border", ["none", "circle"])
@pytest.mark.parametrize("kind", PICTURES)
def test_the_bundled_model_refuses_them_too(estimator, rng, kind, border):
    frame = estimator(captured(PICTURES[kind](rng), border, rng), LENS)
    assert frame.refusal
    assert np.isnan(frame.depth).all()


@pytest.mark.slow
def test_a_model_that_has_not_learnt_to_screen_keeps_the_rules(unet_onnx, rng):
    frame = DepthEstimator.load(unet_onnx)(captured(cluttered_room(rng), "none", rng), LENS)
    assert "too many edges" in frame.refusal
    assert frame.recognition is frame.instrument_mask is None


def faces():
    """Photographs that the model did not learn from, too blurred for any rule on edges."""
    for face in data.lfw_subset()[:8]:
        large = cv2.resize(face, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC).clip(0, 1)
        yield (large[..., None] * (255, 190, 160)).astype(np.uint8)


def test_faces_get_no_depth(estimator):
    for face in faces():
        assert "outside the patient" in estimator(face, LENS).refusal


@pytest.mark.slow
def test_extract_keeps_no_face_and_no_smeared_frame(mde, sequence_folder, tmp_path, capsys):
    airways = [cv2.resize(each.rgb, (SIDE, SIDE)) for each in open_input(sequence_folder)]
    frames = [*airways, *(face * (airways[0] > 8) for face in faces()), smeared(airways[0])]
    for number, rgb in enumerate(frames):
        write_image(tmp_path / f"in/{number:02d}.png", rgb)
    assert mde("extract", tmp_path / "in", "--out", tmp_path / "out") is None
    assert max(int(path.stem) for path in tmp_path.glob("out/images/*")) < len(airways)


def smeared(rgb):
    inside = rgb.max(axis=2, keepdims=True) > 8
    sums, weights = (
        cv2.GaussianBlur(np.float32(x), (0, 0), 0.06 * len(rgb)) for x in (rgb, inside)
    )
    return ((0.6 * sums / (weights[..., None] + 1e-6) + (80, 35, 35)) * inside).astype(np.uint8)


def test_a_smeared_lens_is_named_and_scored_and_the_threshold_decides(estimator, sequence_folder):
    item = next(iter(open_input(sequence_folder)))
    frame = estimator(smeared(item.rgb), item.calibration)
    assert "smeared" in frame.refusal
    values = status(FrameResult("refused", frame, frame.refusal)).values["status"][0]["values"]
    score = float(next(each["value"] for each in values if each["key"] == "screening_score"))
    assert score == pytest.approx(frame.recognition.screening_score, abs=1e-3)
    for threshold, picture, is_answered in ((0, smeared(item.rgb), True), (1, item.rgb, False)):
        other = DepthEstimator(estimator.backend, Framing(screening_threshold=threshold))
        assert (other(picture, item.calibration).refusal is None) == is_answered


@pytest.mark.parametrize("threshold", [-0.1, 50, np.nan])
def test_a_threshold_is_a_probability(threshold):
    with pytest.raises(MdeError, match="from 0 to 1"):
        Framing(screening_threshold=threshold)


def test_a_saturated_airway_is_answered(estimator, sequence_folder):
    for item in open_input(sequence_folder):
        grey = item.rgb.mean(axis=2, keepdims=True)
        vivid = (grey + 2.5 * (item.rgb - grey)).clip(0, 255).astype(np.uint8)
        assert estimator(vivid, item.calibration).refusal is None


def test_screening_can_be_turned_off(rng):
    estimator = DepthEstimator.load(framing=Framing(screening=False))
    assert estimator(captured(cluttered_room(rng), "none", rng), LENS).refusal is None


@pytest.mark.slow
def test_airways_of_any_look_are_answered(estimator, mde, tmp_path):
    assert mde("render", "--out", tmp_path, "--scatter", "--frames", 60, "--size", 128) is None
    assert (
        sum(bool(estimator(each.rgb, each.calibration).refusal) for each in open_input(tmp_path))
        <= 1
    )


@pytest.mark.parametrize("colour", [(30, 90, 200), (200, 200, 200), (240, 220, 40)])
def test_an_instrument_in_view_is_no_reason(estimator, sequence_folder, colour):
    for item in open_input(sequence_folder):
        cv2.line(item.rgb, (150, 170), (105, 105), colour, 30)
        assert estimator(item.rgb, item.calibration).refusal is None

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from factories import border_mask
from safetensors.numpy import load_file
from scipy.ndimage import center_of_mass

from mde_core.io.sources.factory import open_sequences
from mde_core.model.card import TranslatorCard
from mde_core.model.generator import Generator
from mde_core.model.weights import save_translator
from mde_core.train.cut.apply import translate_frame
from mde_core.train.cut.trainer import CutRecipe, train_translator
from mde_core.utils.files.images import list_images, read_rgb, write_image

RENDERS = Path("data/smoke/train")


def mean_colour(folder):
    return np.mean([read_rgb(path).mean(axis=(0, 1)) for path in folder.glob("**/images/*")], 0)


@pytest.mark.slow
def test_renders_take_the_real_look_and_keep_their_labels(smoke, mde, tmp_path):
    real, run, out = tmp_path / "real", tmp_path / "run", tmp_path / "translated"
    shutil.copytree("data/smoke/validation/0000/00", real)
    for path in list_images(real / "images"):
        write_image(path, np.ascontiguousarray(read_rgb(path)[..., ::-1]))
    size = ["--size", 48, "--width", 8, "--blocks", 2, "--steps", 200, "--checkpoint-every", 100]
    assert mde("translate", "train", RENDERS, real, "--out", run, *size) is None
    assert [read_rgb(sheet).shape for sheet in list_images(run / "samples")] == [(144, 288, 3)] * 2
    assert mde("translate", "apply", run / "translator.safetensors", RENDERS, "--out", out) is None

    before, after = (np.linalg.norm(mean_colour(f) - mean_colour(real)) for f in (RENDERS, out))
    assert after < before / 2
    for source in RENDERS.glob("*/*/**/*.*"):
        copy = out / source.relative_to(RENDERS)
        if source.parent.name == "images":
            pictures = [
                read_rgb(path).sum(axis=-1)[24:72, 24:72].ravel() for path in (source, copy)
            ]
            assert np.corrcoef(pictures)[0, 1] > 0.7
        else:
            assert copy.read_bytes() == source.read_bytes()
    assert "already holds" in mde(
        "translate", "apply", run / "translator.safetensors", RENDERS, "--out", out
    )
    assert "finished run" in mde("translate", "train", RENDERS, real, "--out", run, *size)


@pytest.mark.parametrize("border", ["off-centre circle", "octagon", "none"])
def test_translation_moves_no_pixel(border):
    picture = border_mask(border, 320, 200)
    rgb = np.full((200, 320, 3), 100, np.uint8) * picture[..., None]
    rgb[80:110, 150:190] = 255
    translated = translate_frame(Generator(TranslatorCard(150, 4, 1)), rgb, picture)
    marker = np.maximum(translated[..., 0], 130) - 130
    assert center_of_mass(marker) == pytest.approx((94.5, 169.5), abs=0.2)
    assert not translated[~picture].any()


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="GPU kernels do not repeat exactly")
def test_a_resumed_run_equals_an_unbroken_one(smoke, tmp_path, interrupt):
    recipe = CutRecipe(str(RENDERS), "data/smoke/unlabelled", TranslatorCard(32, 4, 1), 6, 2)
    interrupt(lambda: train_translator(recipe, tmp_path / "broken"), 4)
    resumed, whole = (
        load_file(train_translator(recipe, tmp_path / n)) for n in ("broken", "whole")
    )
    np.testing.assert_equal(resumed, whole)


@pytest.mark.slow
def test_another_lens_or_file_is_refused(smoke, sequence_folder, vit_file, mde, tmp_path):
    assert "lens of" in mde("translate", "train", RENDERS, sequence_folder, "--out", tmp_path / "a")
    assert "not a translator" in mde(
        "translate", "apply", vit_file(), RENDERS, "--out", tmp_path / "b"
    )


def test_labels_and_calibration_are_kept_however_they_are_spelt(sequence_folder, mde, tmp_path):
    renders = shutil.copytree(sequence_folder, tmp_path / "renders")
    (renders / "camera.yaml").rename(renders / "Camera.yml")
    (renders / "depth/000000.png").rename(renders / "depth/0.PNG")
    save_translator(file := tmp_path / "cut.safetensors", Generator(TranslatorCard(32, 4, 1)))
    assert mde("translate", "apply", file, renders, "--out", tmp_path / "out") is None
    (before,), (after,) = (open_sequences(each, truth=True) for each in (renders, tmp_path / "out"))
    assert after.calibration == before.calibration
    np.testing.assert_array_equal(after.read(0).truth.depth, before.read(0).truth.depth)

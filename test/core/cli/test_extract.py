from dataclasses import replace

import cv2
import numpy as np
import pytest
from factories import border_mask, make_camera, save_video
from surrounds import laid_on, outline, tissue

from mde_core import Camera
from mde_core.utils.files.images import list_images, read_rgb, write_image

CAMERA = replace(make_camera(width=480, height=270), cx=283)
PICTURE = border_mask("off-centre circle", 480, 270)


def scene(seed, blur=0.0):
    rng = np.random.default_rng(seed)
    texture = sum(cv2.resize(rng.random((n, 2 * n)), (480, 270)) / 3 for n in (4, 20, 80))
    texture = cv2.GaussianBlur(texture, (0, 0), blur) if blur else texture
    rgb = (texture[..., None] * (250, 170, 150) * PICTURE[..., None]).astype(np.uint8)
    return cv2.putText(rgb, "DOE, J", (4, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))


@pytest.fixture
def mde(mde):
    """These pictures are plain texture, which the model would not take for an airway."""
    return lambda *words: mde(*words, *["--screening-threshold", 0] * (words[0] == "extract"))


@pytest.fixture
def video(tmp_path):
    black, white = np.zeros_like(scene(0)), np.full_like(scene(0), 255) * PICTURE[..., None]
    frames = [black, scene(1), scene(1), scene(2), scene(3, blur=4), white, scene(4), scene(2)]
    return save_video(tmp_path / "case 1.mp4", frames)


def test_blank_blurred_and_repeated_frames_are_skipped(video, mde, tmp_path):
    assert mde("extract", video, "--out", tmp_path / "real") is None
    assert [int(path.stem) for path in list_images(tmp_path / "real/images")] == [1, 3, 6]
    assert not (tmp_path / "real/camera.yaml").exists()
    assert "already holds" in mde("extract", video, "--out", tmp_path / "real")
    assert "is a sequence" in mde("extract", video, "--out", tmp_path / "real/later")


@pytest.mark.slow
def test_the_calibration_follows_the_crop_and_renders_follow_both(mde, tmp_path):
    source, real, renders = tmp_path / "source", tmp_path / "real", tmp_path / "renders"
    source.mkdir()
    rgb = scene(0)
    rgb[100:105, 300:305] = (0, 255, 0)
    write_image(source / "0.png", rgb)
    CAMERA.to_yaml(source / "camera.yaml")
    assert mde("extract", source, "--out", real) is None
    cropped, camera = read_rgb(real / "images/0.jpg"), Camera.from_yaml(real / "camera.yaml")
    assert cropped.shape[:2] == pytest.approx((229, 229), abs=3)
    marker = np.argwhere(cropped[..., 1] > 200).mean(axis=0)[::-1]
    np.testing.assert_allclose(
        camera.unproject(marker), CAMERA.unproject(np.array([302, 102])), atol=1e-3
    )

    assert mde("render", "--like", real, "--size", 114, "--frames", 2, "--out", renders) is None
    rendered = Camera.from_yaml(renders / "camera.yaml")
    assert rendered == camera.resized(rendered.width, rendered.height)
    lit = [
        picture.max(axis=-1) > 8 for picture in (cropped, read_rgb(renders / "images/000000.jpg"))
    ]
    assert lit[1].mean() == pytest.approx(lit[0].mean(), abs=0.04)


def test_each_video_gets_a_sequence_and_thinning_keeps_the_sharpest(video, mde, tmp_path):
    second = save_video(tmp_path / "b.mp4", [scene(n, blur=n % 3 != 1 and 0.8) for n in range(6)])
    assert (
        mde("extract", video, second, "--out", tmp_path / "real", "--fov", 100, "--every", 3)
        is None
    )
    assert [int(path.stem) for path in list_images(tmp_path / "real/b/images")] == [1, 4]
    assert (tmp_path / "real/case 1/camera.yaml").is_file()


def test_a_video_with_no_picture_leaves_nothing(mde, tmp_path):
    video = save_video(tmp_path / "black.mp4", [np.zeros((64, 64, 3), np.uint8)] * 3)
    assert "the frame is blank" in mde("extract", video, "--out", tmp_path / "real")
    assert list(tmp_path.iterdir()) == [video]


def extracted(mde, folder, frames):
    for index, rgb in enumerate(frames):
        write_image(folder / f"source/{index}.png", rgb)
    assert mde("extract", folder / "source", "--out", folder / "real") is None
    return [read_rgb(path) for path in list_images(folder / "real/images")]


@pytest.mark.parametrize("kind", ["two blacks with text", "grey with text that touches"])
def test_no_text_from_the_surround_is_kept(mde, tmp_path, kind):
    frames = [laid_on(kind, tissue(270), outline("octagon", 270))[0]]
    (kept,) = extracted(mde, tmp_path, frames)
    assert kept.shape[:2] == pytest.approx((248, 248), abs=3)
    assert kept[..., 2].max() < 200


@pytest.mark.slow
def test_text_and_a_passing_inset_on_the_picture_are_blanked(mde, tmp_path):
    frames = [laid_on("black", tissue(270, seed), outline("circle", 270))[0] for seed in range(8)]
    for index, rgb in enumerate(frames):
        cv2.putText(rgb, f"DOE 10:0{index}", (230, 80), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3)
    frames[5][150:210, 330:400] = (90, 120, 255)
    kept = extracted(mde, tmp_path, frames)
    assert len(kept) == 8
    assert max(rgb[..., 2].max() for rgb in kept) < 200
    assert min((rgb[..., 0] > 20).mean() for rgb in kept) > 0.6


def test_text_on_a_single_frame_is_blanked(mde, tmp_path):
    rgb = laid_on("black", tissue(270), outline("circle", 270))[0]
    cv2.putText(rgb, "DOE, JANE", (250, 80), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3)
    (kept,) = extracted(mde, tmp_path, [rgb])
    assert kept[..., 2].max() < 200
    assert (kept[..., 0] > 20).mean() > 0.65


def test_a_calibration_that_does_not_fit_is_refused(mde, tmp_path):
    write_image(tmp_path / "source/0.png", scene(0)[:, ::-1])
    CAMERA.to_yaml(tmp_path / "source/camera.yaml")
    command = ["extract", tmp_path / "source", "--out", tmp_path / "real"]
    assert "mirrored" in mde(*command)
    assert mde(*command, "--no-calibration-check") is None

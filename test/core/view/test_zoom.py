import cv2
import numpy as np
import pytest
from factories import make_camera

from mde_core import FieldOfView
from mde_core.utils.files.images import read_rgb

CAMERA = make_camera(width=480, height=360)


def framed(path, zoom=1.0, radius=None):
    rgb = np.pad(cv2.resize(read_rgb(path), (260, 260)), ((50, 50), (110, 110), (0, 0)))
    if radius:
        rgb[np.hypot(*np.ogrid[-179.5:180, -239.5:240]) > radius] = 0
    return cv2.warpAffine(rgb, cv2.getRotationMatrix2D((239.5, 179.5), 0, zoom), (480, 360))


@pytest.fixture(scope="module")
def images(sequence_folder):
    return sorted(sequence_folder.glob("images/*"))


@pytest.mark.parametrize("zoom", [0.75, 1.25, 1.6, 2.4])
def test_a_zoom_is_refused_until_the_calibration_follows(estimator, images, zoom):
    assert estimator(framed(images[0]), CAMERA).refusal is None
    for image in images[1:3]:
        assert "zoomed" in estimator(framed(image, zoom), CAMERA).refusal
    width, height = round(480 * zoom), round(360 * zoom)
    own = CAMERA.resized(width, height).cropped((width - 480) // 2, (height - 360) // 2, 480, 360)
    assert estimator(framed(images[3], zoom), own).refusal is None


def test_a_smaller_mask_is_no_zoom(estimator, images):
    frames = [
        estimator(framed(i, radius=r), CAMERA)
        for i, r in zip(images, (None, 95, None), strict=False)
    ]
    assert [frame.refusal for frame in frames] == [None] * 3
    assert frames[1].view.degrees < 0.8 * frames[0].view.degrees


def test_a_gradual_zoom_is_caught_and_outlasts_a_restart(estimator, images):
    frames = [estimator(framed(images[0], 1.025**step), CAMERA) for step in range(8)]
    assert [bool(frame.refusal) for frame in frames[:2] + frames[5:]] == [False] * 2 + [True] * 3
    estimator.restart()
    assert estimator(framed(images[0], 1.2), CAMERA).refusal
    assert estimator(framed(images[0]), CAMERA).refusal is None


def test_a_calibration_may_come_before_its_zoom(estimator, images):
    own = CAMERA.resized(600, 450).cropped(60, 45, 480, 360)
    for zoom, camera in ((1, CAMERA), (1, own), (1, own), (1.25, own), (1.25, own)):
        assert estimator(framed(images[0], zoom), camera).refusal is None


@pytest.mark.slow
@pytest.mark.parametrize("radius", [None, 128])
@pytest.mark.parametrize("steps", [2, 40])
def test_a_field_of_view_holds_until_a_zoom_cuts_the_picture(estimator, images, radius, steps):
    def refusal(zoom):
        return estimator(framed(images[0], zoom, radius), FieldOfView(100)).refusal

    assert [refusal(zoom) for zoom in (1, 0.8, 1, 1.3, 1)] == [None] * 5
    *_, last = map(refusal, np.geomspace(1, 2.4, steps))
    assert "zoomed" in last
    assert refusal(1) is None

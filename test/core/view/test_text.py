import cv2
import numpy as np
import pytest
from surrounds import as_jpeg, laid_on, outline, tissue

from mde_core.view.content.text import FEWEST_VIEWS, PERIOD
from mde_core.view.finder import picture_finder

SIDE = 360
VIEWS = [laid_on("black", tissue(SIDE, seed), outline("circle", SIDE))[0] for seed in range(6)]
WHOLE = picture_finder()(VIEWS[0])


def written(rgb, colour):
    return cv2.putText(rgb.copy(), "DOE 4471902", (300, 110), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour)


@pytest.mark.parametrize("colour", [(255, 255, 255), (255, 255, 0), (0, 0, 0)])
def test_text_on_the_picture_is_hidden_for_as_long_as_it_shows(colour):
    find, letters = picture_finder(), written(0 * VIEWS[0], (255,) * 3).any(axis=-1)
    for rgb in VIEWS[:FEWEST_VIEWS]:
        found = find(as_jpeg(written(rgb, colour)))
    assert not found[letters].any()
    assert found.sum() > 0.94 * WHOLE.sum()
    for _ in range(PERIOD):
        found = find(VIEWS[0])
    assert found[letters].all()


@pytest.mark.parametrize("kind", ["ribbed instrument", "fibres"])
def test_other_still_patterns_are_not_text(kind):
    y, x = np.indices(WHOLE.shape)
    find = picture_finder()
    for rgb in VIEWS:
        if kind == "fibres":
            cores = sum(np.cos(1.4 * (x * np.cos(a) + y * np.sin(a))) for a in (0.2, 1.25, 2.3))
            rgb = rgb * (0.8 + 0.06 * cores)[..., None]
        else:
            shaft = (abs(y - 0.5 * x) < (x - 400) / 4) & WHOLE
            rgb = np.where(shaft[..., None], 170 + 70 * np.sin(x + y / 2)[..., None], rgb)
        assert find(rgb.astype(np.uint8)).sum() > 0.995 * WHOLE.sum()

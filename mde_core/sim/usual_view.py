"""The border that a whole clip has, which single dark or odd frames may not show."""

from collections import Counter

from mde_core.io.sources.clip import Clip
from mde_core.utils.errors import InputError
from mde_core.view.finder import ViewFinder
from mde_core.view.model_view import ModelView

FRAMES_LOOKED_AT = 32


def usual_view(clip: Clip) -> ModelView:
    find_view, camera = ViewFinder(32, kind="square_crop"), clip.camera()
    indices = range(0, len(clip.images), max(1, len(clip.images) // FRAMES_LOOKED_AT))
    found = (find_view(clip.read(index)[0], camera) for index in indices)
    votes = Counter(view for view, has_picture in found if has_picture)
    if not votes:
        raise InputError(f"{clip.folder}: every frame is blank")
    return votes.most_common(1)[0][0]

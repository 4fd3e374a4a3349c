import numpy as np
import pytest

from mde_core import Localization, MdeError
from mde_core.evaluation.tracking import Track, TrackedFrame, score_tracks
from mde_core.io.sources.airways import AirwayLabel, read_airways


def track_of(*rows):
    """Each row is a frame's error in mm or None, its airway, its label and if it is smeared."""
    frames = []
    for number, (error, airway, *label) in enumerate(rows):
        is_lost = error is None
        found = (
            Localization("lost") if is_lost else Localization("tracking", np.eye(4), None, airway)
        )
        errors = () if is_lost else (error,)
        frames.append(TrackedFrame(number / 10, found, AirwayLabel(*label), True, *errors))
    return Track(frames, has_names=True)


def test_each_figure_counts_its_own_frames():
    track = track_of(
        (1, "trachea", "trachea", False),
        (2, "intermedius", "right_lower", False),
        (7, "left_main", "", False),
        (None, "", "trachea", True),
        (None, "", "trachea", False),
        (30, "left_main", "trachea", False),
        (3, "trachea", "trachea", False),
    )
    scores = score_tracks([track])
    expected = {
        "tracked_share": 5 / 7,
        "position_error_mm": 3,
        "within_5mm_share": 3 / 6,
        "over_10mm_share": 1 / 5,
        "airway_right_share": 3 / 4,
        "airway_right_clear_share": 3 / 5,
        "recovery_s": 0.2,
        "smears_recovered": 1,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_a_smear_that_is_never_recovered_from_has_no_time():
    scores = score_tracks(
        [track_of((1, "", "", False), (None, "", "", True), (None, "", "", False))]
    )
    assert (scores["recovery_s"], scores["smears"], scores["smears_recovered"]) == (np.inf, 1, 0)
    assert np.isnan(scores["airway_right_share"])


def test_labels_are_read_as_a_spreadsheet_saves_them(tmp_path):
    path = tmp_path / "airways.csv"
    path.write_text("\ufeffFrame; Airway;Smeared\r\n0;Trachea;FALSE\r\n1;-;1\r\n;;\r\n")
    assert read_airways(tmp_path) == {0: ("trachea", False), 1: ("", True)}
    path.write_text("frame,airway,smeared\n0,trachea,0\nx,trachea,0\n")
    with pytest.raises(MdeError, match="line 3: expected the columns"):
        read_airways(tmp_path)

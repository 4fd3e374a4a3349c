from dataclasses import replace

import numpy as np
import pytest

from mde_core.geometry.pose import distance
from mde_core.localization.localizer import Localizer
from mde_core.localization.registration import difference
from mde_core.utils.units import MM

pytestmark = pytest.mark.slow
PERIOD = 1 / 15


def follow(localizer, frames, start=0.0):
    return [localizer(frame, start + index * PERIOD) for index, frame in enumerate(frames)]


def errors_mm(patient, places, results):
    """NaN where there is no pose."""
    pairs = zip(results, patient.poses[places], strict=True)
    return np.array([np.nan if r.pose is None else distance(r.pose, p) / MM for r, p in pairs])


def past_the_carina(localizer, patient):
    """Track into a main bronchus, and return the last place and its result."""
    places = range(patient.carina - 24, patient.carina + 16, 2)
    last = follow(localizer, map(patient.frame, places))[-1]
    assert last.state == "tracking"
    return places[-1], last


def test_it_starts_by_itself_and_follows_a_pause_and_a_fast_way_back(localizer, patient):
    end = len(patient.poses) - 1
    places = [*range(patient.carina - 40, end, 2), *[end] * 5, end - 1, end - 3]
    places += range(end - 6, patient.carina - 10, -5)  # 75 mm/s.
    factors = 0.7 * np.exp(np.random.default_rng(0).normal(size=len(places)) * 0.08)
    results = follow(localizer, map(patient.frame, places, factors))
    errors = errors_mm(patient, places, results)
    assert results[0].state == "searching"
    assert (errors < 5).mean() > 0.9
    assert np.nanmedian(errors) < 1.3
    assert np.nanmax(errors) < 10
    assert all(result.ct_fits for result in results)

    rows = np.flatnonzero(np.isfinite(errors))
    tracked = [results[row] for row in rows]
    off = difference(np.array([r.pose for r in tracked]), patient.poses[places][rows])
    squares = [e @ np.linalg.solve(r.covariance, e) for e, r in zip(off, tracked, strict=True)]
    assert np.median(squares) > 0.3
    assert np.percentile(squares, 90) < 12.6  # The chi-square of 95% in six dimensions.
    scale_errors = np.log([r.scale for r in tracked] / factors[rows])
    assert np.abs(scale_errors).mean() < 0.07
    assert (np.abs(scale_errors) < [2 * r.scale_deviation for r in tracked]).mean() > 0.9
    tree = patient.ct.tree
    names = tree.names[tree.nearest(patient.poses[places][rows, :3, 3])]
    assert len(set(names)) > 2
    assert (names == [r.airway for r in tracked]).mean() > 0.9


def test_a_smeared_lens_gives_no_pose_and_it_is_found_again_farther_on(localizer, patient):
    place, last = past_the_carina(localizer, patient)
    smeared = [patient.frame(place).refused("the lens is smeared")] * 15
    blind = follow(localizer, smeared, last.seconds + PERIOD)
    assert {(r.state, r.note, r.airway) for r in blind} == {("lost", "the lens is smeared", "")}
    assert all(r.pose is r.covariance is r.scale is None for r in blind)
    places = range(place + 30, place + 50)
    results = follow(localizer, map(patient.frame, places), blind[-1].seconds + PERIOD)
    errors = errors_mm(patient, places, results)
    assert errors[-1] < 3
    assert np.nanmax(errors) < 10


def test_a_scope_that_holds_still_is_found_within_a_second(localizer, patient):
    places = [patient.carina + 60] * 15
    assert errors_mm(patient, places, follow(localizer, map(patient.frame, places)))[-1] < 3


def test_a_cut_in_the_video_never_gives_the_old_pose(localizer, patient):
    _, last = past_the_carina(localizer, patient)
    places = range(len(patient.poses) - 1, len(patient.poses) - 41, -2)
    results = follow(localizer, map(patient.frame, places), last.seconds + PERIOD)
    errors = errors_mm(patient, places, results)
    assert errors[-1] < 3
    assert np.nanmax(errors) < 10


def test_another_patient_does_not_fit_and_the_right_one_then_does(
    localizer, patient, other_patient
):
    places = range(other_patient.carina - 30, len(other_patient.poses), 3)
    results = follow(localizer, map(other_patient.frame, [*places, *places[::-1]]))
    assert np.mean([result.state == "tracking" for result in results]) < 0.25
    assert (results[-1].ct_fits, results[-1].note) == (False, "the video does not fit this CT")
    places = range(patient.carina - 20, patient.carina + 70, 3)
    results = follow(localizer, map(patient.frame, places), results[-1].seconds + PERIOD)
    assert results[-1].ct_fits
    assert errors_mm(patient, places, results)[-1] < 3


def test_a_mirror_image_is_named_as_one(localizer, patient):
    frames = map(patient.frame, range(patient.carina - 30, len(patient.poses), 3))
    results = follow(localizer, (replace(f, view_depth=f.view_depth[:, ::-1]) for f in frames))
    assert all(result.pose is None for result in results)
    assert not results[-1].ct_fits
    assert "mirrored" in results[-1].note


def test_a_flat_phantom_is_tracked_although_it_is_its_own_mirror_image(flat_phantom):
    phantom = flat_phantom((0, 0, 0, 70, 8), (0, 70, 14, 110, 6), (0, 70, -34, 95, 4.5))
    places = range(phantom.carina - 36, phantom.carina + 4, 2)
    results = follow(Localizer(phantom.ct), map(phantom.frame, places))
    assert (errors_mm(phantom, places, results)[-10:] < 3).all()
    assert results[-1].airway == ""


def test_two_branches_that_are_alike_give_no_pose(flat_phantom):
    phantom = flat_phantom((0, 0, 0, 70, 8), (0, 70, 28, 105, 5.5), (0, 70, -28, 105, 5.5))
    places = range(phantom.carina - 36, phantom.carina + 24, 2)
    results = follow(Localizer(phantom.ct), map(phantom.frame, places))
    assert {result.state for result in results} == {"searching"}


def test_a_still_view_that_fits_nowhere_proves_nothing(localizer, patient):
    wall = patient.frame(0)
    wall = replace(wall, view_depth=np.full_like(wall.view_depth, 4 * MM))
    results = follow(localizer, [wall] * 30)
    assert {(result.state, result.ct_fits) for result in results} == {("searching", True)}


@pytest.mark.parametrize("depth", [np.nan, np.inf, 0.0])
def test_a_frame_without_depth_gives_no_pose(localizer, patient, depth):
    frame = patient.frame(0)
    result = localizer(replace(frame, view_depth=np.full_like(frame.view_depth, depth)), 0.0)
    assert (result.state, result.note) == ("searching", "too little of the wall is in view")


def test_it_repeats_itself_after_a_reset(localizer, patient):
    frames = [patient.frame(patient.carina - 12 + step) for step in range(0, 12, 2)]
    first = follow(localizer, frames)[-1]
    localizer.reset()
    assert first.state == "tracking"
    assert np.array_equal(follow(localizer, frames)[-1].pose, first.pose)


def test_a_newer_frame_gets_its_own_scale_only_if_it_fits(localizer, patient):
    place, last = past_the_carina(localizer, patient)
    soon, newer = last.seconds + PERIOD, patient.frame(place + 2, factor=1.1)
    factor, deviation = localizer.scale_of(newer, soon, last)
    assert abs(np.log(factor / 1.1)) < 2 * deviation < 0.2
    assert localizer.scale_of(patient.frame(len(patient.poses) - 5), soon, last) is None
    assert localizer.scale_of(newer.refused("smeared"), soon, last) is None
    assert localizer.scale_of(newer, last.seconds + 1, last) is None
    assert localizer.scale_of(newer, soon, replace(last, state="lost", pose=None)) is None

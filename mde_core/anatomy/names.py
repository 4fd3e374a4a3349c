"""Names the airways down to the lobes, from the tree's shape alone, however it lies.

Each lung has a stem, which runs from the carina to its base, and the lobes are offshoots of it.
The right upper lobe leaves early. Lengths are shares of the left main bronchus, so a child's fit.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mde_core.anatomy.tree import STEP, AirwayTree
from mde_core.utils.arrays import Array, normalized
from mde_core.utils.units import MM
from mde_core.view.localization import AIRWAYS

LONGEST_TRACHEA = 140 * MM  # Above it lies the larynx, or a phantom's inlet.
HEADING_REACH = 20 * MM
SAME_FORK = 0.15  # Offshoots within this share of the left main bronchus leave together.


class _Unnamed(Exception):
    """The tree does not have the usual shape."""


@dataclass(frozen=True)
class _Offshoot:
    """A branch off a stem, with the parts of its heading in the patient's axes."""

    node: int  # Its first point.
    onward: int  # The stem's next point.
    at: float  # The way from the carina to its fork.
    outward: float
    backward: float
    downward: float
    stem_backward: float  # The same part of the stem's heading from there on.


@dataclass(frozen=True)
class _Lung:
    main: int  # The first point of its main bronchus.
    upper: _Offshoot
    later: list[_Offshoot]
    has_base: bool  # Whether the stem goes on downward, as a lower lobe does.


def name_airways(tree: AirwayTree) -> tuple[AirwayTree, str]:
    """The tree with the names that are beyond doubt, and why any lobe has none."""
    names = np.full(len(tree.points), "", f"U{max(map(len, AIRWAYS))}")
    try:
        carina, mains = _carina(tree)
        right, left = _lungs(tree, carina, mains)
        _check_handedness(right, left)
        if not left.has_base:
            raise _Unnamed("the left lung has no lower lobe")
    except _Unnamed as error:
        return replace(tree, names=names), str(error)
    trachea = tree.path_to(carina)
    names[trachea[tree.distances[carina] - tree.distances[trachea] <= LONGEST_TRACHEA]] = "trachea"
    unit = left.upper.at
    last = _name_upper(tree, names, left, "left", unit)
    names[tree.below(last.onward)] = "left_lower"
    last = _name_upper(tree, names, right, "right", unit)
    reason = "the right lung has no lower lobe"
    if right.has_base:
        reason = _name_right_base(tree, names, last, right.later, unit)
    return replace(tree, names=names), reason


def _carina(tree: AirwayTree) -> tuple[int, list[int]]:
    """The first fork into two of like volume, which a tracheal bronchus is not, and those two."""
    volumes = tree.summed_from_tips(tree.radii**2)
    node = 0
    while children := sorted(tree.children[node], key=volumes.__getitem__, reverse=True):
        if len(children) > 1 and volumes[children[1]] > 0.25 * volumes[children[0]]:
            if tree.distances[node] < 10 * MM:
                raise _Unnamed("it has under 10 mm of trachea")
            return node, children[:2]
        node = children[0]
    raise _Unnamed("it does not divide into two main bronchi")


def _lungs(tree: AirwayTree, carina: int, mains: list[int]) -> tuple[_Lung, _Lung]:
    """The right lung and the left."""
    trachea = tree.points[tree.path_to(carina)[-round(40 * MM / STEP) :]]
    down = normalized(trachea[-1] - trachea[0])
    # Widest and most steeply down: a thin branch of the middle lobe may end lower.
    descent = tree.summed_from_root(tree.radii**2 * (tree.directions @ down - 0.3))
    paths = [tree.path_to(int(np.argmax(np.where(tree.below(m), descent, -np.inf)))) for m in mains]
    stems = [path[len(tree.path_to(carina)) - 1 :] for path in paths]
    first, second = (tree.points[stem[: round(35 * MM / STEP)][-1]] for stem in stems)
    # A trachea may lean far back, so the main bronchi have a say in which way is down.
    across = normalized(np.cross(down, np.cross(second - first, down)))
    onward = first + second - 2 * trachea[-1]
    down = normalized(down + normalized(onward - across * (onward @ across)))

    def lung(stem: Array, outward: Array, leftward: Array) -> _Lung:
        axes = np.array([outward, np.cross(leftward, down), down])
        offshoots = _offshoots(tree, stem, axes)
        for index, each in enumerate(offshoots):
            if each.outward > 0.5 and each.downward < 0.45 and abs(each.backward) < 0.72:
                # Without a lower lobe, the stem is the middle lobe or the lingula.
                rest = tree.points[stem[stem >= each.onward]]
                _, backward, downward = axes @ normalized(rest[-1] - rest[len(rest) // 3])
                has_base = bool(downward > 0.5 and backward > -0.45)
                return _Lung(stem[1], each, offshoots[index + 1 :], has_base)
            if each.at > 15 * MM and tree.below(each.node).sum() * STEP > 8 * MM:
                break  # This is no pit in the wall, so what follows is no main bronchus.
        raise _Unnamed("a main bronchus has no upper lobe, as after a lobectomy or in a phantom")

    for (right, left), leftward in ((stems, across), (stems[::-1], -across)):
        lungs = lung(right, -leftward, leftward), lung(left, leftward, leftward)
        if 1.35 * lungs[0].upper.at < lungs[1].upper.at:
            return lungs
    raise _Unnamed(
        "its main bronchi are about equally long, so right cannot be told from left; the right "
        "upper lobe may be missing, or leave from the trachea"
    )


def _offshoots(tree: AirwayTree, stem: Array, axes: Array) -> list[_Offshoot]:
    offshoots = []
    for index, (fork, onward) in enumerate(pairwise(stem.tolist())):
        for node in tree.children[fork] if index else []:
            if node != onward:
                near = tree.below(node) & (tree.distances < tree.distances[fork] + HEADING_REACH)
                heading = axes @ normalized(tree.points[near].mean(axis=0) - tree.points[fork])
                ahead = tree.points[stem[index : index + round(HEADING_REACH / STEP)][-1]]
                stem_heading = axes @ normalized(ahead - tree.points[fork])
                at = tree.distances[fork] - tree.distances[stem[0]]
                outward, backward, downward = heading.tolist()
                offshoots.append(
                    _Offshoot(node, onward, at, outward, backward, downward, stem_heading[1])
                )
    return offshoots


def _check_handedness(right: _Lung, left: _Lung) -> None:
    """A mirror swaps front and back, once right and left are taken from the main bronchi."""

    def first_sagittal(lung: _Lung, reach: float) -> float:
        near = [each for each in lung.later if each.at - lung.upper.at < reach * left.upper.at]
        return next((np.sign(each.backward) for each in near if abs(each.backward) > 0.5), 0)

    # The left upper lobe and the middle lobe go forward, and the left superior segment back.
    lean = left.upper.stem_backward - left.upper.backward
    votes = [
        np.sign(lean) * (abs(lean) > 0.15),
        -first_sagittal(right, 1),
        first_sagittal(left, 0.5),
    ]
    if votes.count(-1) >= 2:
        raise _Unnamed(
            "its lobes lie as in a mirror; unless the patient has situs inversus, one of the "
            "file's axes is flipped"
        )
    if votes[0] < 0 or votes.count(1) < 2:
        raise _Unnamed("its lobes do not show which side is the front, so it could be mirrored")


def _name_upper(tree: AirwayTree, names: Array, lung: _Lung, side: str, unit: float) -> _Offshoot:
    """Name a main bronchus and its upper lobe, and return the last offshoot of that lobe."""
    # The lingula, or a segment, may leave by itself.
    lobe = [lung.upper] + [
        each
        for each in lung.later
        if each.at - lung.upper.at < SAME_FORK * unit and each.outward > 0.5 and each.backward < 0.2
    ]
    _name_stretch(tree, names, lung.main, lobe[-1].onward, f"{side}_main")
    for each in lobe:
        names[tree.below(each.node)] = f"{side}_upper"
    return lobe[-1]


def _name_right_base(
    tree: AirwayTree, names: Array, upper: _Offshoot, later: list[_Offshoot], unit: float
) -> str:
    """Name what follows the right upper lobe, and return why some of it has no name."""
    near = [each for each in later if 0.2 < (each.at - upper.at) / unit < 1]
    superior = next((each for each in near if each.backward > 0.5), None)
    middle = next((each for each in near if each.backward < -0.5), None)
    # The basal segments that go forward leave later than the superior one, and more steeply.
    if middle and not (superior and middle.at <= superior.at):
        is_late = superior and middle.at - superior.at > SAME_FORK * unit
        if is_late or -middle.backward < 0.9 * middle.downward:
            middle = None
    if not (end := middle or superior):
        return "neither the middle lobe nor the right lower lobe's superior segment was found"
    if end.stem_backward < -0.5:
        return "the right lung has no lower lobe"
    _name_stretch(tree, names, upper.onward, end.onward, "intermedius")
    names[tree.below(end.onward)] = "right_lower"
    if superior:
        names[tree.below(superior.node)] = "right_lower"
    if not middle:
        return "the middle lobe was not found"
    names[tree.below(end.node)] = "right_middle"
    return ""


def _name_stretch(tree: AirwayTree, names: Array, first: int, stop: int, name: str) -> None:
    """Name a stem from `first` to before `stop`, and none of its offshoots."""
    path = tree.path_to(stop)[:-1]
    names[path[path >= first]] = name

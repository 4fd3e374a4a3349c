"""The corners of a ChArUco board of unknown layout.

Each corner lies midway between the two markers that face each other across it. OpenCV's own
interpolation must be told the layout, and gives wrong corners if its release numbers it otherwise.
"""

import cv2
import numpy as np

from mde_core.utils.arrays import Array, length

# The largest dictionary of each family holds the smaller ones.
FAMILIES = (
    *(f"DICT_{n}X{n}_1000" for n in (4, 5, 6, 7)),
    "DICT_ARUCO_ORIGINAL",
    "DICT_APRILTAG_36h11",
)
SEARCH_SIDE = 1080
DIAGONALS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])  # To a marker's corners, in their order.
WIDEST_GAP = 1.15  # Between neighbours, in markers: they fill at least half of their squares.
# Places on the board, pixels, and for each corner the pixels to the nearest other feature.
Corners = tuple[Array, Array, Array]


def corners(grey: Array, family: str) -> Corners | None:
    markers = _markers(grey, family)
    neighbours = [_neighbours(markers, index) for index in range(len(markers))]
    links = [
        {
            corner: other
            for corner, other in found.items()
            if neighbours[other].get(corner ^ 2) == index
        }
        for index, found in enumerate(neighbours)
    ]
    rows = [
        (place + DIAGONALS[corner] / 2, markers[index, corner], markers[other, corner ^ 2])
        for index, place in _largest_patch(links).items()
        for corner, other in links[index].items()
        if corner < 2
    ]
    if not rows:
        return None
    squares, here, there = map(np.array, zip(*rows, strict=True))
    return squares, (here + there) / 2, length(here - there) / 4


def _markers(grey: Array, family: str) -> Array:
    """N x 4 x 2 corners, clockwise from each marker's own top left."""
    if not hasattr(cv2, "aruco"):
        return np.empty((0, 4, 2))
    step = -(-min(grey.shape) // SEARCH_SIDE)
    small = cv2.resize(grey, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, family))
    if hasattr(cv2.aruco, "ArucoDetector"):
        found = cv2.aruco.ArucoDetector(dictionary).detectMarkers(small)[0]
    else:  # Ubuntu 22.04 and 24.04
        found = cv2.aruco.detectMarkers(small, dictionary)[0]
    return (np.reshape(found, (-1, 4, 2)) + 0.5) * step - 0.5


def _neighbours(markers: Array, index: int) -> dict[int, int]:
    """The marker beyond each of this one's corners. `corner ^ 2` is the opposite corner."""
    flatten = cv2.getPerspectiveTransform(
        markers[index].astype(np.float32), (DIAGONALS / 2).astype(np.float32)
    )
    flat = cv2.perspectiveTransform(markers, flatten)
    found = {}
    for corner, diagonal in enumerate(DIAGONALS):
        gaps = flat[:, corner ^ 2] * diagonal - 0.5
        fits = (gaps > 0).all(axis=1) & (gaps < WIDEST_GAP).all(axis=1)
        if fits.sum() == 1:
            found[corner] = int(fits.argmax())
    return found


def _largest_patch(links: list[dict[int, int]]) -> dict[int, Array]:
    """Each marker's square, for the most markers that hang together."""
    largest: dict[int, Array] = {}
    left = set(range(len(links)))
    while len(left) > len(largest):
        queue = [left.pop()]
        places = {queue[0]: np.zeros(2)}
        for index in queue:
            for corner, other in links[index].items():
                if other in left:
                    left.remove(other)
                    places[other] = places[index] + DIAGONALS[corner]
                    queue.append(other)
        largest = max(largest, places, key=len)
    return largest

"""The message on `localization/airway`: the CT's wall and its airways' names, for RViz."""

from typing import TYPE_CHECKING

from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from mde_core.io.messages.topics import CT_FRAME
from mde_core.pipeline.outputs.airway import colour_of, label_places, wall_by_airway
from mde_core.utils.units import MM

if TYPE_CHECKING:
    from mde_core.anatomy.ct import CtAirway

WALL_OPACITY, TEXT_HEIGHT = 0.25, 4 * MM


def airway_markers(ct: "CtAirway") -> MarkerArray:
    # The first clears what a display still shows of the last patient.
    markers = [Marker(header=Header(frame_id=CT_FRAME), action=Marker.DELETEALL)]
    for number, (name, triangles) in enumerate(wall_by_airway(ct).items()):
        wall = _marker("wall", number, Marker.TRIANGLE_LIST, colour_of(name), WALL_OPACITY)
        wall.scale = Vector3(x=1.0, y=1.0, z=1.0)
        wall.points = [Point(x=x, y=y, z=z) for x, y, z in triangles.reshape(-1, 3).tolist()]
        markers.append(wall)
    for number, (name, place) in enumerate(label_places(ct).items()):
        label = _marker("names", number, Marker.TEXT_VIEW_FACING, "#ffffff", 1.0)
        label.text, label.scale.z = name, TEXT_HEIGHT
        label.pose.position = Point(**dict(zip("xyz", place.tolist(), strict=True)))
        markers.append(label)
    return MarkerArray(markers=markers)


def _marker(namespace: str, number: int, kind: int, colour: str, opacity: float) -> Marker:
    red, green, blue = (level / 255 for level in bytes.fromhex(colour[1:]))
    return Marker(
        header=Header(frame_id=CT_FRAME),  # A stamp of 0 stands for any time.
        ns=namespace,
        id=number,
        type=kind,
        color=ColorRGBA(r=red, g=green, b=blue, a=opacity),
        frame_locked=True,
    )

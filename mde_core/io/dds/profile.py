"""Fast DDS's XML profiles: whether one stays on loopback, and how to make a user's own do so."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from mde_core.utils.errors import InputError
from mde_core.utils.share import LOOPBACK_PROFILE

LOOPBACK = "127.0.0.1"
# What says where a participant listens and whom it calls, below <rtps>.
ADDRESSES = (
    "userTransports",
    "useBuiltinTransports",
    "builtinTransports",
    "defaultUnicastLocatorList",
    "defaultMulticastLocatorList",
    "default_external_unicast_locators",
    "builtin/metatrafficUnicastLocatorList",
    "builtin/metatrafficMulticastLocatorList",
    "builtin/metatraffic_external_unicast_locators",
    "builtin/initialPeersList",
)
UDP_TUNING = ("sendBufferSize", "receiveBufferSize", "maxMessageSize", "non_blocking_send")


def network_transports(path: Path) -> list[Element]:
    """The UDP and TCP transports that a profile gives its default participant."""
    return [each for each in _transports(_read(path)) if _text(each, "type") != "SHM"]


def is_loopback_only(path: Path) -> bool:
    """Whether a process with this profile, and no transport added by ROS, stays on this machine."""
    participant = _default_participant(_read(path))
    if participant is None or _text(participant, "rtps/useBuiltinTransports") != "false":
        return False
    return all(
        [(entry.text or "").strip() for entry in each.iterfind("interfaceWhiteList/*")]
        == [LOOPBACK]
        for each in network_transports(path)
    )


def on_loopback(path: Path) -> bytes:
    """A user's profile with the loopback profile's addresses. Its other settings stay."""
    root, ours = _read(path), _read(LOOPBACK_PROFILE)
    profiles = root if root.tag == "profiles" else _child(root, "profiles")
    template, (shared_memory, udp) = _child(ours, "participant"), _transports(ours)
    used = {_text(each, "type"): each for each in _transports(root)}
    if "UDPv4" in used:
        udp.extend(each for each in used["UDPv4"] if each.tag in UDP_TUNING)
    if "SHM" in used:
        kept = [each for each in shared_memory if each.tag == "transport_id"]
        shared_memory[:] = kept + [each for each in used["SHM"] if each.tag != "transport_id"]
    # A profile that was made from ours has these ids already, and Fast DDS takes each only once.
    ids = {_text(each, "transport_id") for each in (shared_memory, udp)}
    for group in profiles.findall("transport_descriptors"):
        group[:] = [each for each in group if _text(each, "transport_id") not in ids]
        if not len(group):
            profiles.remove(group)
    profiles.insert(0, _child(ours, "transport_descriptors"))
    if (participant := _default_participant(root)) is None:
        profiles.append(template)
    else:
        for address in ADDRESSES:
            *parents, name = f"rtps/{address}".split("/")
            parent = _child(participant, *parents)
            parent[:] = [each for each in parent if each.tag != name]
            parent.extend(template.findall(f"rtps/{address}"))
    return bytes(ElementTree.tostring(root))


def _read(path: Path) -> Element:
    """Without namespaces, which Fast DDS ignores."""
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (OSError, ElementTree.ParseError) as error:
        reason = getattr(error, "strerror", None) or f"not valid XML: {error}"
        raise InputError(f"the Fast DDS profile {path}: {reason}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _default_participant(root: Element) -> Element | None:
    defaults = root.findall(".//participant[@is_default_profile='true']")
    return defaults[-1] if defaults else None


def _transports(root: Element) -> list[Element]:
    if (participant := _default_participant(root)) is None:
        return []
    ids = {(each.text or "").strip() for each in participant.iterfind("rtps/userTransports/*")}
    return [
        each for each in root.iter("transport_descriptor") if _text(each, "transport_id") in ids
    ]


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def _child(element: Element, *tags: str) -> Element:
    """The element that these tags lead to, which is made if it is missing."""
    for tag in tags:
        found = element.find(tag)
        element = ElementTree.SubElement(element, tag) if found is None else found
    return element

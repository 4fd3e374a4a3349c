"""What a process has open, as the kernel lists it."""

import ipaddress
import struct
from contextlib import suppress
from pathlib import Path

LISTENING = "0A"


def open_files(pid: int | str = "self", locked: bool = False) -> set[str]:
    """Paths, and names such as `socket:[1234]`. With `locked`, only those whose lock it holds."""
    names = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # It was closed meanwhile.
            if not locked or "FLOCK" in Path(f"/proc/{pid}/fdinfo/{link.name}").read_text():
                names.add(str(link.readlink()))
    return names


def exposed_sockets(pid: int | str = "self") -> list[str]:
    """The addresses, other than loopback, at which a process takes packets or connections."""
    own, exposed = open_files(pid), []
    for table in filter(Path.exists, _tables(pid)):
        for row in (line.split() for line in table.read_text().splitlines()[1:]):
            if f"socket:[{row[9]}]" in own and ("udp" in table.name or row[3] == LISTENING):
                host, port = row[1].split(":")
                # Each 32-bit word is printed in the machine's byte order.
                words = [int(host[at : at + 8], 16) for at in range(0, len(host), 8)]
                address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
                if not address.is_loopback:
                    exposed.append(f"{address}:{int(port, 16)}")
    return exposed


def _tables(pid: int | str) -> list[Path]:
    return [Path(f"/proc/{pid}/net/{name}") for name in ("udp", "udp6", "tcp", "tcp6")]

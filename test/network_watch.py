"""Runs a Python script, and exits with 99 if it or a child asks for an internet socket.

The kernel reports the call, so native libraries are seen too. IPv6 reads as absent, since some
libraries open such a socket only to ask whether there is one, and a real client then tries IPv4.
"""

import ctypes
import errno
import os
import queue
import select
import socket
import struct
import sys
import threading

LOAD, IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, NOTIFY, FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
SOCKET, SECCOMP, NO_NEW_PRIVILEGES, SET_FILTER, NEW_LISTENER = 41, 317, 38, 1, 8
FILTER = [
    (LOAD, 0, 0, 0),  # The call's number.
    (IF_EQUAL, 0, 5, SOCKET),
    (LOAD, 0, 0, 16),  # Its first argument.
    (IF_EQUAL, 0, 1, socket.AF_INET),
    (RETURN, 0, 0, NOTIFY),
    (IF_EQUAL, 0, 1, socket.AF_INET6),
    (RETURN, 0, 0, FAIL | errno.EAFNOSUPPORT),
    (RETURN, 0, 0, ALLOW),
]


def exit_on_notice(listeners):
    select.select([listeners.get()], [], [])
    os._exit(99)


listeners = queue.Queue()
threading.Thread(target=exit_on_notice, args=[listeners], daemon=True).start()
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in FILTER))
libc = ctypes.CDLL(None)
libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
program = struct.pack("HP", len(FILTER), ctypes.addressof(code))
listener = libc.syscall(SECCOMP, SET_FILTER, NEW_LISTENER, program)
assert listener >= 0, "this kernel does not allow the filter"
listeners.put(listener)
exec(sys.argv[1])

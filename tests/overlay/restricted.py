"""Become a command, on a system that refuses some things, as containers do.

usage: restricted.py namespaces,ptrace,landlock COMMAND...
"""

import ctypes
import errno
import os
import struct
import sys

# Their numbers on x86-64 and on Arm.
CALLS = {"unshare": (272, 97), "ptrace": (101, 117), "clone": (56, 220), "landlock": (444, 444)}
CLONE3, NEW_USER_NAMESPACE = 435, 0x10000000
LOAD, IF_EQUAL, IF_ANY, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x50000


def restrict(things):
    number = {name: both[os.uname().machine == "aarch64"] for name, both in CALLS.items()}
    failing = {number[name]: errno.EPERM for name in things if name in number}
    if "namespaces" in things:
        failing |= {number["unshare"]: errno.EPERM, CLONE3: errno.ENOSYS}
    steps = [(LOAD, 0, 0, 0)]
    for call, error in failing.items():
        steps += [(IF_EQUAL, 0, 1, call), (RETURN, 0, 0, FAIL | error)]
    if "namespaces" in things:
        steps += [(IF_EQUAL, 0, 3, number["clone"]), (LOAD, 0, 0, 16)]
        steps += [(IF_ANY, 0, 1, NEW_USER_NAMESPACE), (RETURN, 0, 0, FAIL | errno.EPERM)]
    steps += [(RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl, no_new_privileges, seccomp = ctypes.CDLL(None).prctl, 38, 22
    assert prctl(no_new_privileges, 1, 0, 0, 0) == prctl(seccomp, 2, program, 0, 0) == 0


if __name__ == "__main__":
    restrict(sys.argv[1].split(","))
    os.execvp(sys.argv[2], sys.argv[2:])

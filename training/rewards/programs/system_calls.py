"""A seccomp filter for what namespaces and resource limits leave open.

A limit on processes does not bind root, and one on memory binds each process by itself. So there is one only.
"""

import errno
import struct

MACHINES = ("x86_64", "aarch64")  # the numbers below are in this order
_ARCHITECTURES = (0xC000003E, 0xC00000B7)
_FATAL = {"clone": (56, 220), "clone3": (435, 435), "fork": (57, None), "vfork": (58, None)}
_REFUSED = {
    # Some kinds of socket, and the user's keys, belong to no namespace.
    "socket": (41, 198),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # These hold memory outside the address space.
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    "mq_open": (240, 180),
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "io_uring_setup": (425, 425),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    # With these it could outlive bubblewrap.
    "setsid": (112, 157),
    "setpgid": (109, 154),
    "prctl": (157, 167),
    # These reach far into the kernel.
    "ptrace": (101, 117),
    "unshare": (272, 97),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "syslog": (103, 116),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _FIRST_X32_CALL = 0, 4, 0x40000000
_KILL, _REFUSE, _ALLOW = 0x80000000, 0x00050000 | errno.EPERM, 0x7FFF0000


def seccomp_filter(machine: str) -> bytes:
    """Classic BPF. Each step is an operation, the steps to skip if true and if false, and an operand."""
    column = MACHINES.index(machine)
    steps = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_IF_EQUAL, 1, 0, _ARCHITECTURES[column]),
        (_RETURN, 0, 0, _KILL),
        (_LOAD, 0, 0, _NUMBER_AT),
        (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL),
        (_RETURN, 0, 0, _KILL),
    ]
    for calls, verdict in ((_FATAL, _KILL), (_REFUSED, _REFUSE)):
        for numbers in calls.values():
            if (number := numbers[column]) is not None:
                steps += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, verdict)]
    return b"".join(struct.pack("=HBBI", *step) for step in [*steps, (_RETURN, 0, 0, _ALLOW)])

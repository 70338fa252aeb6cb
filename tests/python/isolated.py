"""Runs a command where the only network is loopback, and ends all that it started.

Ray looks for outside addresses by default, so the tests start it nowhere else.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

UNSHARE = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc".split()  # noqa: SIM905


def command(*arguments):
    return [*UNSHARE, sys.executable, __file__, *map(str, arguments)]


def obstacle():
    """Why no such namespace can be made here, or None."""
    if not shutil.which(UNSHARE[0]):
        return "unshare is not installed"
    probe = subprocess.run(command("true"), capture_output=True, text=True)
    return f"{probe.stderr.strip()} (status {probe.returncode})" if probe.returncode else None


def require_only_loopback():
    names = [name for _, name in socket.if_nameindex()]
    if names != ["lo"]:
        sys.exit(f"the network namespace has {names}")


if __name__ == "__main__":
    require_only_loopback()
    SIOCSIFFLAGS, IFF_UP = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    # As the namespace's first process, this one reaps orphans, and its end kills the rest.
    child = subprocess.Popen(sys.argv[1:])
    while (ended := os.wait())[0] != child.pid:
        pass
    sys.exit(os.waitstatus_to_exitcode(ended[1]))

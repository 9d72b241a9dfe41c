"""Runs a command in the empty network namespace that this script was started in, and reports on it as JSON.

Such a namespace has no route, so the kernel counts each attempt to reach beyond loopback.
"""

import fcntl
import json
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import psutil

from trainshed_shared.processes import adopt_orphans, descendants_of, is_alive, send_signal

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def bring_up_loopback():
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def counter(net, protocol, name):
    lines = (net / "snmp").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith(f"{protocol}:"))
    return int(values[names.index(name)])


def outside_attempts(net=Path("/proc/net")):
    # Where the resolver is on loopback, a name's look-up shows as a datagram that nobody received.
    attempts = {"ipv4": counter(net, "Ip", "OutNoRoutes"), "look-ups": counter(net, "Udp", "NoPorts")}
    if (file := net / "snmp6").exists():
        attempts["ipv6"] = int(dict(map(str.split, file.read_text().splitlines()))["Ip6OutNoRoutes"])
    return attempts


def listening_addresses():
    for table in ("tcp", "tcp6", "udp", "udp6"):
        file = Path("/proc/net", table)
        for line in file.read_text().splitlines()[1:] if file.exists() else ():
            _, local, _, state, *_ = line.split()
            address, port = local.split(":")
            if state == ("0A" if table.startswith("tcp") else "07"):
                packed = b"".join(struct.pack("=I", int(address[at : at + 8], 16)) for at in range(0, len(address), 8))
                yield socket.inet_ntop(socket.AF_INET6 if "6" in table else socket.AF_INET, packed), int(port, 16)


def main(command):
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "This namespace has a way out."
    bring_up_loopback()
    adopt_orphans()
    process, listeners = subprocess.Popen(command, stdout=sys.stderr), set()
    while process.poll() is None:
        listeners.update(listening_addresses())
        time.sleep(0.1)
    left = list(filter(is_alive, descendants_of(psutil.Process())))
    report = {"status": process.returncode, "attempts": outside_attempts(), "listeners": sorted(listeners)}
    print(json.dumps(report | {"left": [each.cmdline() for each in left]}))
    send_signal(left, signal.SIGKILL)


if __name__ == "__main__":
    main(sys.argv[1:])

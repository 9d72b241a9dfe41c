"""Sets up servers in the empty network namespace that it runs in, and prints which a replica reaches, as JSON."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from trainshed_runner.core import firewall
from trainshed_runner.owner.cgroups import Cgroup

NODE, OUTSIDE, LINK_LOCAL, PEER = "10.9.0.1", "10.9.0.2", "169.254.7.7", "169.254.7.8"
SERVICE, OPENED, SIBLING, STRANGER, DNS = 7000, 7001, 7002, 7003, 53
TARGETS = {
    "outside": (OUTSIDE, SERVICE),
    "link-local": (LINK_LOCAL, SERVICE),
    "link-local node": (PEER, SERVICE),
    "loopback": ("127.0.0.1", SERVICE),
    "loopback 6": ("::1", SERVICE),
    "mapped loopback": ("::ffff:127.0.0.1", SERVICE),
    "any address": ("0.0.0.0", SERVICE),
    "node": (NODE, SERVICE),
    "opened": ("127.0.0.1", OPENED),
    "resolver": ("127.0.0.53", DNS),
    "sibling": (NODE, SIBLING),
    "sibling 6": ("::1", SIBLING),
    "other job": ("127.0.0.1", STRANGER),
}


def serve(*ports):
    def greet(server):
        while True:
            server.accept()[0].close()

    def echo(server):
        while True:
            server.sendto(*server.recvfrom(9))

    for port in ports:
        listener = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        (datagrams := socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)).bind(("", port))
        threading.Thread(target=greet, args=[listener], daemon=True).start()
        threading.Thread(target=echo, args=[datagrams], daemon=True).start()


def answers(address, kind, source_port=0):
    with socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET, kind) as connection:
        connection.settimeout(30)
        connection.bind(("", source_port))
        with contextlib.suppress(OSError):
            if kind == socket.SOCK_STREAM:
                connection.connect(address)
                return connection.recv(1) == b""
            connection.setsockopt(socket.IPPROTO_IP, 11, 1)  # IP_RECVERR
            if connection.family == socket.AF_INET6:
                connection.setsockopt(socket.IPPROTO_IPV6, 25, 1)  # IPV6_RECVERR
            connection.sendto(b"?", address)
            return connection.recv(1) == b"?"
    return False


def reached():
    kinds = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}
    found = {name: [each for each in TARGETS if answers(TARGETS[each], kind)] for name, kind in kinds.items()}
    return found | {"again": [answers(TARGETS["sibling"], socket.SOCK_STREAM, 7100) for _ in range(2)]}


def ip(*commands, prefix=()):
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def main():
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "This namespace has a way out."
    parent = firewall.find_parent(Cgroup.find_parent())
    if not parent:
        return None
    with contextlib.ExitStack() as stack:

        def replica(name, job):
            group = Cgroup(*[parent / f"trainshed-test-{os.getpid()}.{name}"] * 2)
            stack.callback(firewall.take_down, group.memory)
            stack.callback(group.remove)
            firewall.put_up(group.memory, job, [f"localhost:{OPENED}"], [NODE, PEER])
            return group.joining

        def start(entering, port):
            command = entering([sys.executable, __file__, str(port)])
            server = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            server.stdout.readline()
            return server

        far = start(lambda command: ["unshare", "--net", *command], SERVICE).pid
        ip("link set lo up", f"link add near type veth peer name far netns {far}", "link set near up")
        ip(f"address add {NODE}/24 dev near", "route add 169.254.7.0/24 dev near")
        addresses = [f"address add {each}/24 dev far" for each in (OUTSIDE, LINK_LOCAL, PEER)]
        ip("link set lo up", "link set far up", *addresses, prefix=["nsenter", f"--target={far}", "--net"])
        serve(SERVICE, OPENED, DNS)
        start(replica("sibling", "one"), SIBLING)
        start(replica("stranger", "another"), STRANGER)
        found = {
            "job": json.loads(subprocess.check_output(replica("caller", "one")([sys.executable, __file__, "call"])))
        }
        found["node"] = [each for each in TARGETS if answers(TARGETS[each], socket.SOCK_STREAM)]
    return found | {"left": subprocess.check_output(["nft", "list", "tables"], text=True)}


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            print(json.dumps(main()))
        case ["call"]:
            print(json.dumps(reached()))
        case [port]:
            serve(int(port))
            print(flush=True)
            sys.stdin.read()

"""Keeps a replica that has the node's network from the node's own services, and from a cloud's metadata service.

Each such replica has a table in nftables, whose rules match the sockets of its cgroup and no others.
"""

import contextlib
import os
import re
import subprocess
import zlib
from collections.abc import Iterable
from pathlib import Path

from trainshed_runner.owner.cgroups import ROOT, Cgroup
from trainshed_shared.pods.walls import METADATA, resolved

_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_SECONDS = 60
_FIRST_CGROUP_NAMESPACE = 0xEFFFFFFB  # in any other, older kernels would count a cgroup's level from another root
_METADATA_6 = ("fd00:ec2::254", "fd20:ce::254", "fe80::a9fe:a9fe")  # Amazon, Google and OpenStack
# As a machine's firmware names them. The number is Azure's.
_CLOUDS = re.compile(r"(?i)amazon|google|7783-7084-3265|alibaba|tencent|huaweicloud|bytedance|oraclecloud|openstack")
_FIRMWARE_FIELDS = ("sys_vendor", "product_name", "bios_version", "chassis_asset_tag")
# What the job sends to this machine is tagged on its way out. On its way in, the table of the replica that listens
# takes the tag off, and what still has it is refused. The tag is a priority, since other firewalls act on marks.
# A connection that has just closed hides its port's listener, so the ports that the replica has served are remembered.
_RULES = """\
table inet {table}
delete table inet {table}
table inet {table} {{
  set served {{ type inet_service; flags dynamic; size 65536; }}
  chain output {{ type filter hook output priority raw; {own} jump sent; }}
  chain sent {{
    meta l4proto tcp tcp flags & (syn | ack) != syn accept
    meta l4proto {{ tcp, udp }} th dport 53 accept
    {opened}
    ip daddr {{ {metadata} }} ip daddr != {{ {nodes} }} reject with icmpx admin-prohibited
    ip6 daddr {{ {metadata_6} }} reject with icmpx admin-prohibited
    oif lo meta l4proto != {{ icmp, icmpv6 }} meta priority set {tag}
  }}
  chain admit {{
    type filter hook input priority -2
    meta priority != {tag} accept
    {own} meta l4proto tcp add @served {{ tcp dport }}
    {own} meta priority set none accept
    socket wildcard <= 1 accept
    tcp dport @served meta priority set none
  }}
  chain refuse {{
    type filter hook input priority -1
    meta priority {tag} meta l4proto tcp reject with tcp reset
    meta priority {tag} reject
  }}
}}
"""


class FirewallError(Exception):
    pass


def find_parent(limits: Cgroup | None) -> Path | None:
    """The version 2 cgroup under which replicas can have a firewall. None if this node can give them none."""
    parent = limits and limits.of_version_2()
    if not parent or os.geteuid() or Path("/proc/self/ns/cgroup").stat().st_ino != _FIRST_CGROUP_NAMESPACE:
        return None
    try:
        _nft(_rules(parent, "", (), ()), "--check")
    except FirewallError:
        return None
    return parent


def is_in_a_cloud(firmware: Path = Path("/sys/class/dmi/id")) -> bool:
    for field in _FIRMWARE_FIELDS:
        with contextlib.suppress(OSError):
            if _CLOUDS.search((firmware / field).read_text(errors="replace")):
                return True
    return False


def put_up(group: Path, job: str, opened: Iterable[str], nodes: Iterable[str]) -> None:
    """Before anything runs in the cgroup. The replicas of one `job` reach each other's ports."""
    group.mkdir(exist_ok=True)
    _nft(_rules(group, job, opened, nodes))


def take_down(group: Path) -> None:
    """A table that is left matches nothing, once its cgroup has gone."""
    with contextlib.suppress(FirewallError):
        _nft(f"delete table inet {_table(group)}")


def _rules(group: Path, job: str, opened: Iterable[str], nodes: Iterable[str]) -> str:
    level = sum((folder / "cgroup.controllers").exists() for folder in group.parents)
    openings = (found for opening in opened for found in resolved(opening))
    tag = zlib.crc32(job.encode())
    return _RULES.format(
        table=_table(group),
        own=f'socket cgroupv2 level {level} "{group.relative_to(ROOT)}"',
        opened="\n".join(f"ip daddr {network} {f'th dport {port}' * bool(port)} accept" for network, port in openings),
        metadata=", ".join(METADATA),
        metadata_6=", ".join(_METADATA_6),
        # Nodes may be linked by link-local addresses.
        nodes=", ".join({"127.0.0.1", *(each for each in nodes if each.startswith("169.254."))}),
        tag=f"{1 + (tag >> 17):x}:{tag & 0xFFFF:x}",
    )


def _table(group: Path) -> str:
    """With a checksum, since roles such as `a-b` and `a_b` would share one."""
    return re.sub(r"(?a)\W", "_", f"{group.name}_{zlib.crc32(group.name.encode()):x}")


def _nft(rules: str, *options: str) -> None:
    try:
        command = ["nft", *options, "--file", "-"]
        result = subprocess.run(
            command, input=rules, env={"PATH": _PATH}, text=True, capture_output=True, check=False, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise FirewallError(f"nft did not answer within {_SECONDS}s.") from None
    except OSError as error:
        raise FirewallError(f"nft cannot be run: {error.strerror}.") from None
    if result.returncode:
        raise FirewallError(f"The job's firewall was refused: {result.stderr.strip()[:300]}")

"""What a replica with the node's network reaches, among servers in a namespace of the test's own."""

import json
import os
import subprocess
import sys

import pytest

from tests.runner import firewalled
from trainshed_runner.core import firewall
from trainshed_runner.core.firewall import FirewallError, is_in_a_cloud


def test_a_replica_reaches_its_own_job_and_other_machines_but_not_the_node_or_link_local_addresses():
    command, env = ["unshare", "--net", sys.executable, firewalled.__file__], {"PATH": f"{os.defpath}:/usr/sbin:/sbin"}
    if os.geteuid() or not (found := json.loads(subprocess.check_output(command, env=env))):
        pytest.skip("A firewall needs root, nftables and cgroups v2.")
    opened = ["outside", "link-local node", "opened", "resolver", "sibling", "sibling 6"]
    assert found["job"] == {"tcp": opened, "udp": opened, "again": [True, True]}
    assert found["node"] == list(firewalled.TARGETS)
    assert found["left"] == ""


@pytest.mark.parametrize(
    ("field", "text", "expected"),
    [
        ("sys_vendor", "Amazon EC2", True),
        ("product_name", "Alibaba Cloud ECS", True),
        ("chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77", True),
        ("sys_vendor", "Supermicro", False),
        ("sys_vendor", "Huawei", False),
    ],
)
def test_a_clouds_machine_is_told_by_its_firmware(tmp_path, field, text, expected):
    (tmp_path / field).write_text(f"{text}\n")
    (tmp_path / "bios_version").mkdir()  # a field that cannot be read
    assert is_in_a_cloud(tmp_path) == expected


@pytest.mark.parametrize(
    ("script", "why"), [("echo busy >&2; exit 1", "refused: busy"), ("exec /bin/sleep 60", "answer")]
)
def test_an_nft_that_fails_or_hangs_is_named_and_holds_up_no_clearing_away(script, why, tmp_path, monkeypatch):
    (tmp_path / "nft").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nft").chmod(0o755)
    for name, value in {"_PATH": str(tmp_path), "ROOT": tmp_path, "_SECONDS": 0.2 if "sleep" in script else 60}.items():
        monkeypatch.setattr(firewall, name, value)
    with pytest.raises(FirewallError, match=why):
        firewall.put_up(tmp_path / "group", "job", [], [])
    firewall.take_down(tmp_path / "group")

"""A whole demo, in a network namespace of its own."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.harness import REPOSITORY, TRAINSHED, Stack

UNSHARE = ["unshare", "--net"]
if os.geteuid():
    # The capabilities serve to bring loopback up. bubblewrap refuses to start with them, so the command gets none.
    UNSHARE += ["--user", "--map-current-user", "--keep-caps"]
DROP_CAPABILITIES = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"] if os.geteuid() else []


def cut_off(command, **options):
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("This machine does not permit network namespaces.")
    wrapper = [sys.executable, REPOSITORY / "tests/stacks/cut_off/cut_off.py"]
    result = subprocess.run(
        [*UNSHARE, *wrapper, *DROP_CAPABILITIES, *command], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout) | {"printed": result.stderr}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    stack = Stack(folder := tmp_path_factory.mktemp("demo"))
    try:
        report = cut_off([*TRAINSHED, "demo"], env=stack.env, cwd=folder)
    finally:
        stack.down()
    assert report["status"] == 0, report["printed"]
    return report


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
@pytest.mark.parametrize(
    ("counter", "family", "address"), [("ipv4", "AF_INET", "192.0.2.1"), ("ipv6", "AF_INET6", "2001:db8::1")]
)
def test_the_counters_notice_an_attempt(counter, family, address, kind):
    report = cut_off(
        [sys.executable, "-c", f"from socket import *; socket({family}, {kind}).connect(({address!r}, 9))"]
    )
    if counter not in report["attempts"]:
        pytest.skip("This kernel has no IPv6.")
    assert report["attempts"][counter] > 0


def test_the_counters_notice_a_question_to_a_resolver_on_loopback():
    script = "from socket import *; socket(AF_INET, SOCK_DGRAM).sendto(b'?', ('127.0.0.53', 53))"
    assert cut_off([sys.executable, "-c", script])["attempts"]["look-ups"] > 0


def test_the_demo_attempts_no_outside_connection(demo):
    assert not any(demo["attempts"].values())


def test_the_demo_listens_on_loopback_alone(demo):
    assert len(demo["listeners"]) >= 8
    assert {address for address, _ in demo["listeners"]} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}, demo["listeners"]


def test_the_demo_shows_the_log_the_accuracy_and_what_to_try_next(demo):
    assert "epoch 12" in demo["printed"]
    in_the_evaluation, from_the_download = re.findall(r"Accuracy: ([\d.]+)%", demo["printed"])
    assert float(in_the_evaluation) == float(from_the_download) > 93
    assert "Published digits-mlp@2" in demo["printed"]
    assert "Try next" in demo["printed"]


def test_the_demo_compares_two_variants(demo):
    assert re.search(r"^\* lr +0.01 +0.001$", demo["printed"], re.MULTILINE)
    assert "* bold   o cautious" in demo["printed"]
    assert "Evaluating the better one, bold" in demo["printed"]


def test_the_demo_leaves_no_process(demo):
    assert demo["left"] == []

"""When the bridge calls a node lost, and which machine a name stands for."""

import math
import socket
from unittest import mock

import pytest

from trainshed_proto.nodes import node_name_from
from trainshed_runner.ray_cluster import head
from trainshed_runner.ray_cluster.head import Head, HeadError, RayMember
from trainshed_runner.ray_cluster.settings import LEASE_SECONDS
from trainshed_scheduler.bridge.members import Members, capacity_of


def member(id, name="a", address="10.0.0.1", cpu=4, **labels):
    return RayMember(id, address, 1, name, False, 0, {"CPU": cpu, "memory": 2**30}, labels)


HEAD = RayMember("0", "10.0.0.9", 1, "head", True, 0, {}, {})


def seen(*looks):
    members = Members(head=None)
    for moment, alive in looks:
        members.note(alive, moment, moment)
        for name in members.all():
            members.note_report(name)
    return members


def test_a_node_is_lost_only_after_its_lease():
    looks = [(1, [member("1")]), (2, [])]
    assert not seen(*looks, (2 + LEASE_SECONDS, [])).is_lost("a")
    assert seen(*looks, (4 + LEASE_SECONDS, [])).is_lost("a")


def test_a_silent_head_loses_no_node():
    assert not seen((1, [member("1")]), (2, [])).is_lost("a")
    assert not Members(head=None).is_lost("a")


def test_a_node_that_was_never_seen_gets_time_to_come_back():
    assert not seen((1, []), (30, [])).is_lost("a")
    assert seen((1, []), (100, [])).is_lost("a")


def test_a_long_lease_is_waited_out():
    members = seen((1, [member("1")]), (2, []), (100, []))
    assert [members.is_lost("a", lease) for lease in (60, 120, math.inf)] == [True, False, False]


def test_a_head_that_is_back_gives_its_nodes_time_to_report_and_takes_the_blame():
    members = seen((1, [member("1")]))
    members.outage = HeadError("unreachable", "It is away.")
    for moment in (1000, 1030):
        members.note([], moment, moment)
    assert (members.has_lapsed("a"), members.is_lost("a")) == (True, False)
    assert members.why_silent("a").startswith("The head was away")
    members.note([], 1070, 1070)
    assert members.is_lost("a")
    assert members.why_silent("a").startswith("Node a is down")


def test_a_node_of_the_heads_own_machine_gets_time_to_restart():
    looks = [(1, [HEAD, member("1", address=HEAD.address)]), (2, [HEAD])]
    assert [seen(*looks, (moment, [HEAD])).is_lost("a") for moment in (30, 70)] == [False, True]


def test_a_head_that_loses_all_other_machines_at_once_gives_none_up_until_one_is_back():
    first, second = member("1"), member("2", "b", "10.0.0.2")
    looks = [(1, [HEAD, first, second]), (2, [HEAD, second]), (4, [HEAD]), (1000, [HEAD])]
    assert not seen(*looks).is_lost("a")
    assert "cut off itself" in seen(*looks).why_silent("a")
    assert [seen(*looks, (moment, [HEAD, second])).is_lost("a") for moment in (1030, 1070)] == [False, True]
    one_by_one = seen(*looks[:2], (100, [HEAD]), (120, [HEAD]))
    assert one_by_one.is_lost("b")


def test_a_restarted_node_replaces_itself_and_gets_a_whole_lease():
    looks = [(1, [member("1")]), (2, []), (3, [member("1"), member("2")])]
    assert seen(*looks).all()["a"].id == "2"
    assert not seen(*looks, (50, [member("2")]), (51, []), (55, [])).is_lost("a")


def test_another_machine_gets_a_name_only_once_its_holder_is_lost():
    first, second = member("1"), member("2", address="10.0.0.2")
    both = seen((1, [first, second]))
    assert (both.all(), both.namesakes()) == ({"a": first}, [second])
    looks = [(1, [first, second]), (2, [second]), (3, [second])]
    assert seen(*looks).all() == {}
    assert seen(*looks, (20, [second]), (21, [second])).all() == {"a": second}


def test_a_plain_ray_node_offers_what_it_was_started_with():
    plain = member("1", name="gpu_7.lab.example", **{"zone": "west", "ray.io/node-id": "1"})
    assert seen((1, [plain, member("2", name="head", cpu=0)])).all() == {"gpu_7": plain}
    assert (capacity_of(plain).labels, capacity_of(plain).cpu) == ({"zone": "west"}, 4)


@pytest.mark.parametrize(
    ("host", "name"), [("10.0.0.1", "10-0-0-1"), ("-a b.c", "a-b"), ("é", "node"), ("x" * 50, "x" * 40)]
)
def test_any_host_gives_a_name(host, name):
    assert node_name_from(host) == name


def test_a_cluster_with_another_ray_is_refused(monkeypatch):
    monkeypatch.setattr(head, "get_cluster_metadata", lambda _: {"ray_version": "2.9.0", "python_version": "3.11.0"})
    monkeypatch.setattr(head, "GcsClient", mock.Mock())
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        pytest.raises(HeadError, match=r"runs Ray 2\.9\.0") as refusal,
    ):
        Head(f"127.0.0.1:{server.getsockname()[1]}").check_versions()
    assert refusal.value.state == "wrong_version"

import os
import subprocess

import pytest

from tests.runner.cgroup_tree import CgroupTree
from trainshed_runner.owner.cgroups import Cgroup

LIMITS = {"cpu": 1.5, "memory": 1024, "processes": 2}


@pytest.fixture
def group(tmp_path):
    group = Cgroup(tmp_path, tmp_path).child("job")
    group.create(**LIMITS)
    return group


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_version_2_limits(group):
    assert contents(group.memory) == {"memory.max": "1024", "cpu.max": "150000", "cpu.weight": "150"}


@pytest.mark.parametrize(("cpu", "weight"), [(0.1, "100"), (8, "800"), (384, "10000")])
def test_its_weight_follows_its_cpus_within_what_the_kernel_takes(group, cpu, weight):
    group.create(**LIMITS | {"cpu": cpu})
    assert contents(group.cpu)["cpu.weight"] == weight


def test_swap_is_turned_off_where_the_kernel_has_it(group):
    (group.memory / "memory.swap.max").write_text("max")
    group.create(**LIMITS)
    assert contents(group.memory)["memory.swap.max"] == "0"


def test_version_1_limits(tmp_path):
    group = Cgroup(tmp_path / "memory", tmp_path / "cpu")
    group.create(**LIMITS)
    assert contents(group.memory) == {"memory.limit_in_bytes": "1024"}
    assert contents(group.cpu) == {"cpu.cfs_quota_us": "150000", "cpu.shares": "1536"}


def test_a_command_joins_before_it_runs(group):
    assert (
        subprocess.check_output(group.joining(["sh", "-c", "echo $$"]), text=True)
        == (contents(group.memory)["cgroup.procs"])
    )


def test_a_command_that_cannot_join_does_not_run(group):
    result = subprocess.run(group.child("missing").joining(["echo", "ran"]), capture_output=True)
    assert result.returncode != 0
    assert not result.stdout


@pytest.mark.parametrize(
    ("at_limit", "kills", "breach"), [(2, 0, None), (2, 10, "out_of_memory"), (0, 1, "node_out_of_memory")]
)
def test_only_a_kill_at_its_own_limit_is_the_jobs_fault(group, at_limit, kills, breach):
    (group.memory / "memory.events").write_text(f"max 7\noom {at_limit}\noom_kill {kills}\noom_group_kill 0\n")
    assert group.memory_breach() == breach


@pytest.mark.parametrize("refusals", [0, 3])
def test_the_kernel_bounds_processes_and_says_when_it_has_refused_one(tmp_path, refusals):
    group = Cgroup(tmp_path, tmp_path, tmp_path)
    group.create(**LIMITS)
    (tmp_path / "pids.events").write_text(f"max {refusals}\n")
    assert (contents(tmp_path)["pids.max"], group.went_past_processes(2)) == ("2", bool(refusals))


def test_without_the_kernels_bound_threads_are_counted(group):
    (group.cpu / "cgroup.threads").write_text("7\n8\n9\n")
    assert (group.went_past_processes(2), group.went_past_processes(3)) == (True, False)


@pytest.fixture
def tree(tmp_path, monkeypatch):
    return CgroupTree(tmp_path, monkeypatch)


def test_a_units_jobs_go_into_its_second_unit_so_that_it_can_restart_beside_them(tree):
    node = "trainshed.slice/trainshed-node.slice/trainshed-node.service"
    jobs = tree.start(7, "trainshed.slice/trainshed-node.slice/trainshed-jobs-node.service")
    for _ in range(2):
        tree.closed = set()
        tree.start(os.getpid(), node)
        tree.closed = set(jobs.parents)
        assert Cgroup.find_parent() == Cgroup(jobs, jobs, jobs)


@pytest.mark.parametrize("unit", ["theirs.service", "session-1.scope"])
def test_an_ordinary_user_in_another_unit_gets_no_cgroup_and_leaves_it_as_it_is(tree, unit):
    own = tree.start(os.getpid(), f"system.slice/{unit}")
    tree.closed = set(own.parents)
    assert Cgroup.find_parent() is None
    assert tree.processes(own) == {str(os.getpid())}


def test_root_goes_up_to_where_the_controllers_are_and_keeps_them_on(tree):
    tree.start(os.getpid(), "user.slice/session-1.scope", controllers={"memory", "pids"})
    assert Cgroup.find_parent().cpu == tree.root / "trainshed"
    assert "cpu" in (tree.root / "trainshed/cgroup.subtree_control").read_text()


def test_a_containers_processes_move_to_a_leaf_where_the_next_runner_finds_its_way(tmp_path, monkeypatch):
    tree = CgroupTree(tmp_path, monkeypatch, in_container=True)
    tree.start(1, "")
    tree.start(os.getpid(), "")
    assert Cgroup.find_parent() == Cgroup.find_parent() == Cgroup(*[tree.root] * 3)
    assert tree.processes(tree.root / "trainshed.node") == {"1", str(os.getpid())}


def test_a_delegated_scope_holds_its_own_jobs(tree, monkeypatch):
    scope = tree.start(os.getpid(), "system.slice/run-1.scope")
    monkeypatch.setattr(os, "listxattr", lambda _: ["user.delegate"])
    assert Cgroup.find_parent().memory == scope

import subprocess

import pytest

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
    assert contents(group.memory) == {"memory.max": "1024", "cpu.max": "150000"}


def test_swap_is_turned_off_where_the_kernel_has_it(group):
    (group.memory / "memory.swap.max").write_text("max")
    group.create(**LIMITS)
    assert contents(group.memory)["memory.swap.max"] == "0"


def test_version_1_limits(tmp_path):
    group = Cgroup(tmp_path / "memory", tmp_path / "cpu")
    group.create(**LIMITS)
    assert contents(group.memory) == {"memory.limit_in_bytes": "1024"}
    assert contents(group.cpu) == {"cpu.cfs_quota_us": "150000"}


def test_a_command_joins_before_it_runs(group):
    assert (
        subprocess.check_output(group.joining(["sh", "-c", "echo $$"]), text=True)
        == (contents(group.memory)["cgroup.procs"])
    )


def test_a_command_that_cannot_join_does_not_run(group):
    result = subprocess.run(group.child("missing").joining(["echo", "ran"]), capture_output=True)
    assert result.returncode != 0
    assert not result.stdout


@pytest.mark.parametrize("kills", [0, 1, 10])
def test_only_a_kill_counts_as_out_of_memory(group, kills):
    (group.memory / "memory.events").write_text(f"max 7\noom 2\noom_kill {kills}\noom_group_kill 0\n")
    assert group.ran_out_of_memory() == bool(kills)


@pytest.mark.parametrize("refusals", [0, 3])
def test_the_kernel_bounds_processes_and_says_when_it_has_refused_one(tmp_path, refusals):
    group = Cgroup(tmp_path, tmp_path, tmp_path)
    group.create(**LIMITS)
    (tmp_path / "pids.events").write_text(f"max {refusals}\n")
    assert (contents(tmp_path)["pids.max"], group.went_past_processes(2)) == ("2", bool(refusals))


def test_without_the_kernels_bound_threads_are_counted(group):
    (group.cpu / "cgroup.threads").write_text("7\n8\n9\n")
    assert (group.went_past_processes(2), group.went_past_processes(3)) == (True, False)

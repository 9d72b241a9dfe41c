"""The process that owns a replica, driven as a runner drives it."""

import contextlib
import math
import os
import threading
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.disks import SmallDisk
from tests.harness import eventually
from trainshed_deploy.stack.replicas import Replicas
from trainshed_proto.launch import Allocation, Endpoint, Launch, ReplicaId
from trainshed_proto.limits import GIB, MIB
from trainshed_proto.spec import JobSpec
from trainshed_runner.command import Command
from trainshed_runner.core.cache import Cache
from trainshed_runner.core.host import Host
from trainshed_runner.core.owners import REPLICAS_FOLDER
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.journal import Journal, ReplicaState
from trainshed_runner.log_spool import LogSpool
from trainshed_runner.owner.cgroups import Cgroup
from trainshed_runner.owner.files import LOG, owner_of, read_exit
from trainshed_shared.processes import boot_clock, descendants_of, is_alive

REPLICA = ReplicaId(job_id="t", attempt=1)


@pytest.fixture
def start(tmp_path):
    def start(command, *, folder=tmp_path / "replica", locks=(), host=None, terms=None, **orders):
        spec, allocation = JobSpec(command=command, stop_grace="1s"), Allocation(cpu=1, memory=GIB)
        launch = Launch(replica=REPLICA, owner="ann", spec=spec, **{"allocation": allocation, **(terms or {})})
        folders = ReplicaFolders(folder, launch, host or Host(sandbox=None))
        folders.finish_staging()
        journal = Journal(folder, ReplicaState(id=REPLICA, setup=folders.setup), lambda: None)
        log = LogSpool(folder / LOG, REPLICA)
        started = Command(folder, journal, log, "a", lambda: None)
        stack.callback(started.end)
        stack.callback(log.close)
        started.order(**orders)
        stack.callback(os.close, requests := os.open(folder, os.O_RDONLY))
        started.start(folders, Endpoint(), requests, locks)
        return SimpleNamespace(
            order=started.order, follow=lambda: started.follow(folders, []), log=log, journal=journal, folder=folder
        )

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def disk(tmp_path):
    if not (disk := SmallDisk.mount(tmp_path / "disk", 20, inodes=4000)):
        pytest.skip("This user cannot mount a small disk.")
    yield disk.folder
    disk.unmount()


def with_disk(size):
    return {"allocation": Allocation(cpu=1, memory=GIB, disk=size)}


def texts_of(job):
    return [line.partition(b" ")[2] for line in job.log.read(0, job.log.size).splitlines()]


def sleeper(job):
    def find():
        with contextlib.suppress(psutil.NoSuchProcess):
            return [each for each in descendants_of(owner_of(job.folder)) if each.name() == "sleep"]

    return eventually(find)[0]


def test_it_is_no_child_of_its_runner(start):
    job = start("sleep 600")
    assert psutil.Process() not in owner_of(job.folder).parents()
    assert os.getsid(owner_of(job.folder).pid) != os.getsid(0)


def test_it_holds_nothing_of_another_replica_and_outlives_the_process_that_forked_it(start, tmp_path):
    first, second = (start("sleep 600", folder=tmp_path / name) for name in ("first", "second"))
    owner = owner_of(second.folder)
    assert owner.cmdline()[-1] == str(second.folder)
    held = [str(each.readlink()) for each in Path(f"/proc/{owner.pid}/fd").iterdir()]
    assert str(second.folder) in held
    assert not [each for each in held if str(first.folder) in each]
    [server] = [each for each in psutil.Process().children() if each.cmdline()[-1:] == ["trainshed_runner.owner"]]
    server.kill()
    eventually(lambda: not is_alive(server))
    assert start("true", folder=tmp_path / "third").follow().exit_code == 0
    assert is_alive(sleeper(second))


def test_it_keeps_the_time_limit_with_nobody_listening(start):
    job = start("sleep 600", terms={"time_limit": 0.2})
    assert eventually(lambda: read_exit(job.folder))["exit"]["cause"] == "time_limit"


def test_a_lapsed_lease_freezes_the_job_and_even_a_stop_waits_for_the_next(start):
    job = start("sleep 600", lease_until=math.inf)
    process, outcomes = sleeper(job), []
    threading.Thread(target=lambda: outcomes.append(job.follow()), daemon=True).start()
    job.order(lease_until=boot_clock())
    eventually(lambda: process.status() == psutil.STATUS_STOPPED)
    job.order(stop=True)
    job.order(lease_until=(renewed_at := boot_clock()) - 1)
    eventually(lambda: boot_clock() > renewed_at + 1.5)  # past its grace period
    assert process.status() == psutil.STATUS_STOPPED
    job.order(lease_until=math.inf)
    assert eventually(lambda: outcomes)[0].reason_code == "stopped"
    assert job.journal.state.report.lapsed_seconds >= 1.5
    assert "frozen for" in job.journal.state.report.notices[0]


def test_a_shutdown_ends_a_job_without_a_lease_and_does_not_thaw_it(start):
    job = start("trap 'echo woke' TERM; sleep 600", lease_until=math.inf)
    process = sleeper(job)
    job.order(lease_until=boot_clock())
    eventually(lambda: process.status() == psutil.STATUS_STOPPED)
    owner_of(job.folder).terminate()
    assert eventually(lambda: read_exit(job.folder))["exit"]["cause"] == "node_lost"
    assert job.log.last_lines() == []


def test_a_job_that_a_shutdown_ends_before_its_owner_is_not_blamed(start):
    job = start("exec sleep 600")
    process, owner = sleeper(job), owner_of(job.folder)
    owner.suspend()  # as systemd does, until it has signalled all
    eventually(lambda: owner.status() == psutil.STATUS_STOPPED)
    others = owner.children(recursive=True)
    for each in (process, owner):
        each.terminate()
    eventually(lambda: not any(map(is_alive, others)))
    owner.resume()
    assert eventually(lambda: read_exit(job.folder))["exit"]["cause"] == "node_lost"


@pytest.mark.parametrize("lease_until", [math.inf, 1e12])
def test_a_job_ends_when_its_nodes_folder_is_moved(start, tmp_path, lease_until):
    process = sleeper(start("sleep 600", folder=tmp_path / "node/replica", lease_until=lease_until))
    (tmp_path / "node").rename(tmp_path / "moved")
    eventually(lambda: not is_alive(process))


def test_its_inputs_stay_in_the_cache_for_as_long_as_it_runs(start, tmp_path):
    cache = Cache(tmp_path / "cache", most_bytes=0)
    with (
        cache.lease("data", lambda into: (into / "a").write_text("a"), lambda: None) as data,
        cache.hold("data") as lock,
    ):
        job = start("sleep 600", locks=[lock])
    cache.trim()
    assert data.exists()
    job.order(stop=True)
    job.follow()
    eventually(lambda: cache.trim() or not data.exists())


def test_the_lines_that_a_full_disk_has_no_room_for_reach_the_runner(start, disk):
    job = start("cat /dev/zero > big || seq 9000; exit 3", folder=disk / "replica", terms=with_disk(GIB))
    assert job.follow().exit_code == 3
    assert texts_of(job) == [b"cat: write error: No space left on device", *(b"%d" % n for n in range(1, 9001))]


def test_a_log_that_finds_the_disk_full_drops_its_middle_and_ends_no_job(start, disk):
    command = "cat /dev/zero > big || true; head -c 70M /dev/zero | tr '\\0' x | fold -w 9000; echo; echo end"
    job = start(command, folder=disk / "replica", terms=with_disk(GIB))
    assert job.follow().reason_code is None
    assert texts_of(job)[-1] == b"end"
    assert sum(text.endswith(b"lines here: the disk was full.") for text in texts_of(job)) == 1


@pytest.mark.parametrize("then", ["sleep 600", "exit 1"])
def test_a_job_that_takes_the_reserve_is_told_so_and_only_its_scratch_files_go(start, disk, then):
    command = f"echo kept > $TRAINSHED_OUTPUT_DIR/a; sleep 0.5; cat /dev/zero > $TMPDIR/big || {then}"
    job = start(command, folder=disk / "replica")
    outcome = job.follow()
    assert (outcome.reason_code, "the last 2 MiB of node local" in outcome.reason) == ("disk_reserve", True)
    assert (job.folder / "output/a").read_text() == "kept\n"
    assert not any((job.folder / "tmp").iterdir())


def test_a_job_that_uses_up_the_inodes_is_told_so(start, disk):
    job = start("touch $TMPDIR/{1..4000}", folder=disk / "replica", terms=with_disk(GIB))
    outcome = job.follow()
    assert (outcome.reason_code, "the last 400 inodes of node local" in outcome.reason) == ("disk_reserve", True)
    assert not any((job.folder / "tmp").iterdir())


@pytest.mark.parametrize("has_cgroups", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        "for _ in $(seq 200); do sleep 600 & done; wait",
        "python -c 'import threading as t, time; [t.Thread(target=time.sleep, args=[600]).start() for _ in [0] * 200]'",
    ],
    ids=["processes", "threads"],
)
def test_a_job_with_too_many_processes_is_killed(start, command, has_cgroups):
    if has_cgroups and not Cgroup.find_parent():
        pytest.skip("This user cannot make cgroups.")
    host = Host(sandbox=None, cgroup=Cgroup.find_parent() if has_cgroups else None)
    outcome = start(command, host=host, terms={"max_processes": 64}).follow()
    assert (outcome.reason_code, "limit of 64 processes" in outcome.reason) == ("process_limit", True)


@pytest.mark.parametrize(
    ("node_has", "code", "reason"),
    [(GIB, "out_of_memory", "went past its 128 MiB"), (64 * MIB, "platform_error", "Node local ran out of memory")],
)
def test_a_job_is_not_blamed_for_its_nodes_lack_of_memory(start, request, node_has, code, reason):
    if not (parent := Cgroup.find_parent()):
        pytest.skip("This user cannot make cgroups.")
    node = parent.child(f"node-{os.getpid()}")
    node.create(cpu=1, memory=node_has, processes=1000)
    request.addfinalizer(node.remove)
    if node.memory == node.cpu:
        (node.memory / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    terms = {"allocation": Allocation(cpu=1, memory=128 * MIB)}
    outcome = start("python -c 'b\"x\" * 2**29'", host=Host(sandbox=None, cgroup=node), terms=terms).follow()
    assert (outcome.reason_code, reason in outcome.reason) == (code, True), outcome


def test_killing_a_nodes_replicas_leaves_no_cgroup(start, tmp_path):
    if not (parent := Cgroup.find_parent()):
        pytest.skip("This user cannot make cgroups.")
    job = start("sleep 600", folder=tmp_path / REPLICAS_FOLDER / REPLICA.key, host=Host(sandbox=None, cgroup=parent))
    process, folders = sleeper(job), list(filter(None, job.journal.state.setup.cgroup))
    assert all(folder.exists() for folder in folders)
    Replicas([tmp_path]).kill()
    assert not is_alive(process)
    assert not any(folder.exists() for folder in folders)


def test_a_stop_without_grace_kills_even_a_frozen_job(start):
    job = start("sleep 600", lease_until=math.inf)
    process = sleeper(job)
    job.order(lease_until=boot_clock())
    eventually(lambda: process.status() == psutil.STATUS_STOPPED)
    job.order(stop=True, grace_seconds=0)
    assert job.follow().reason_code == "stopped"


def test_a_command_that_cannot_be_started_is_the_platforms_error(start, monkeypatch):
    monkeypatch.setattr("trainshed_runner.core.invocations.KEEPER", ["/absent"])
    outcome = start("true").follow()
    assert (outcome.reason_code, "/absent" in outcome.reason) == ("platform_error", True)

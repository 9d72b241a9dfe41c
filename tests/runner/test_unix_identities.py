"""On a node of root's, each user's jobs act as that user."""

import contextlib
import itertools
import json
import os
import pwd
import stat
import threading
import zipfile
from types import SimpleNamespace

import pytest

from tests.database import query
from tests.fixtures import Jobs
from tests.harness import eventually
from tests.image_registry import ImageRegistry, layer, programs
from tests.package_index import PackageIndex
from trainshed import BadInputError, ForbiddenError, NotFoundError, TrainshedError
from trainshed_deploy.doctor import examine_users
from trainshed_deploy.programs.catalogue import BUBBLEWRAP
from trainshed_deploy.programs.sandbox_trial import find_sandbox
from trainshed_launch.launch_spec import mount_volume
from trainshed_proto.launch import Allocation, JobInputs, Launch, ReplicaId
from trainshed_proto.limits import GIB
from trainshed_proto.spec import JobSpec
from trainshed_proto.storages import ResolvedStorage
from trainshed_proto.unix_identities import ONE_USER_FOR_ALL, OWN_IDS, UnixIdentity
from trainshed_runner.core import root_mounts
from trainshed_runner.core.cache import Cache
from trainshed_runner.core.environments.images import pull_image
from trainshed_runner.core.execution import execute
from trainshed_runner.core.host import Host
from trainshed_runner.core.job_users import user_of, writes_privately
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.core.staging import Staging
from trainshed_shared.processes import is_alive
from trainshed_shared.sandbox import Sandbox

pytestmark = pytest.mark.needs("one_node")

TEAM = 42000
WAIT = "echo ready; until [ -e /cache/go ]; do sleep 0.05; done"


@pytest.fixture
def member(stack, client, new_user, tmp_path):
    """Makes a user with that identity, and returns their `Jobs`."""
    if not client.nodes.get("a").changes_users:
        pytest.skip("This node cannot change users.")
    made = []

    def create(**identity):
        user, key = new_user()
        if identity:
            client.users.set_identity(user, **identity)
        made.append(jobs := Jobs(stack.client(key), tmp_path))
        jobs.user = user
        return jobs

    yield create
    for jobs in made:
        jobs.client.close()


@pytest.fixture
def nas(client, name, tmp_path):
    """The storage `name`, with a folder for the team."""
    (team := tmp_path / "nas/team").mkdir(parents=True)
    team.parent.chmod(0o755)
    os.chown(team, -1, TEAM if os.geteuid() == 0 else -1)
    team.chmod(0o2770)
    client.storages.add(name, folder=team.parent, everyone=True)
    return team.parent


@pytest.fixture
def sandbox():
    BUBBLEWRAP.obtain(print)
    if not (sandbox := find_sandbox()).changes_users:
        pytest.skip("This machine cannot change users.")
    return sandbox


@pytest.fixture
def launch():
    replica, allocation = ReplicaId(job_id="t-1", attempt=1), Allocation(cpu=1, memory=GIB)
    return Launch(replica=replica, owner="ada", spec=JobSpec(command="true"), allocation=allocation)


@pytest.fixture
def looked_up(launch, monkeypatch):
    """The user for a job whose account the node's directory describes so."""

    def look_up(uid, gid, groups):
        monkeypatch.setattr(pwd, "getpwnam", lambda name: pwd.struct_passwd((name, "x", uid, gid, "", "/", "")))
        monkeypatch.setattr(os, "getgrouplist", lambda *_: groups)
        launch.identity = UnixIdentity(account="ada")
        return user_of(launch, SimpleNamespace(changes_users=True))

    return look_up


def in_shell(jobs, job, script):
    return jobs.client.shells.run(job.id, ["sh", "-c", script]).stdout.decode().splitlines()


def timeline(jobs, job):
    return "\n".join(entry.message for entry in jobs.client.jobs.timeline(job.id))


def test_administrators_choose_an_identity_and_never_roots(stack, client, new_user):
    user, key = new_user()
    own = client.users.identity(user)
    assert own.uid == own.gid != client.users.identity("admin").uid
    assert own.uid in OWN_IDS
    said = stack.cli("user", "identity", user, "--uid", 1001, "--group", 20, "--group", 30).stdout
    assert f"uid 1001 in the group {own.gid}, also in 20, 30" in said
    for wrong in ({"uid": 0}, {"gid": 0}, {"groups": [5, 0]}, {"account": "root"}):
        with pytest.raises(BadInputError, match="root"):
            client.users.set_identity(user, **wrong)
    for wrong in ({"uid": own.uid}, {"uid": -1}, {"gid": 2**32 - 1}, {"account": "a:b"}, {"account": "a", "uid": 5}):
        with pytest.raises(BadInputError):
            client.users.set_identity(user, **wrong)
    with pytest.raises(NotFoundError):
        client.users.set_identity("absent", uid=1001)
    with stack.client(key) as theirs:
        with pytest.raises(ForbiddenError):
            theirs.users.set_identity(user, uid=1002)
        assert theirs.users.identity(user).uid == 1001
    assert '"uid": 1001' in stack.cli("audit", "list", "--search", user, "--json").stdout
    assert json.loads(stack.cli("user", "identity", user, "--reset", "--json").stdout) == own.model_dump()


def test_colleagues_share_their_teams_folder_and_not_their_private_files(member, nas, name, tmp_path):
    ada, bo, stranger = member(uid=41001, gid=41001, groups=[TEAM]), member(groups=[TEAM]), member()
    keys = {
        "mounts": {"/team": {"storage": name, "path": "team", "read_only": False}},
        "output": {"storage": name, "path": "team/results"},
    }
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:  # the node unpacks it in its own folder
        archive.writestr("run.sh", "echo plan > /team/open; umask 077; echo diary | tee /team/private /output/model.pt")
    hers = ada.run("bash run.sh", code=tmp_path / "code.zip", **keys)
    his = bo.run("cat /team/open; cat /team/private || true; echo reply > /team/reply", visibility="private", **keys)
    assert ada.printed(hers) == ["diary"]
    assert bo.printed(his) == ["plan", "cat: /team/private: Permission denied"]

    bos_uid = bo.client.users.identity(bo.user).uid
    for uid, written, job in ((41001, "private", hers), (bos_uid, "reply", his)):
        copy = nas / "team/results" / job.id
        paths = [nas / "team" / written, copy, *copy.rglob("*")]
        assert {(path.stat().st_uid, path.stat().st_gid) for path in paths} == {(uid, TEAM)}
    assert [(nas / "team" / each).stat().st_mode & 0o777 for each in ("open", "reply")] == [0o644, 0o600]
    assert (nas / "team/results" / hers.id / "output/model.pt").read_text() == "diary\n"
    assert (nas / "team/results" / hers.id / "code/run.sh").exists()
    assert stat.S_IMODE((nas / "team/results").stat().st_mode) == 0o2770
    assert [(nas / "team/results" / job.id).stat().st_mode & 0o777 for job in (hers, his)] == [0o755, 0o700]

    refused = {
        f"may not read {nas}/team.": stranger.submit("true", datasets={"a": {"storage": name, "path": "team/open"}}),
        f"may not write to {nas}/team.": stranger.submit("true", output=keys["output"]),
        f"may not write to {nas}.": bo.submit("true", output={"storage": name}),
        f"may not read {nas}/team/private.": bo.submit(
            "true", mounts={"/a": {"storage": name, "path": "team/private"}}
        ),
    }
    for complaint, job in refused.items():
        assert complaint in (bo if job.owner == bo.user else stranger).wait(job).reason


@pytest.mark.parametrize(
    ("audience", "users", "read_only", "is_private"),
    [
        (None, None, False, False),
        (["ada", "bo", "cy"], ["ada", "bo"], False, False),
        (["ada", "bo"], ["bo", "cy"], False, True),
        (["ada", "bo"], None, False, True),
        (["ada"], ["ada"], False, True),
        (["ada"], None, True, False),
    ],
)
def test_a_job_writes_privately_unless_the_storages_users_all_see_it(launch, audience, users, read_only, is_private):
    launch.spec = JobSpec(command="true", mounts={"/nas": {"storage": "nas", "read_only": read_only}})
    launch.inputs = JobInputs(mounts={"/nas": ResolvedStorage(storage="nas", path="", users=users)})
    launch.audience = audience
    assert writes_privately(launch) == is_private


def test_a_job_keeps_its_user_under_a_new_runner_and_resumes_as_the_next(stack, client, member, release):
    ada = member(uid=41001, gid=41002, groups=[TEAM])
    who = "echo $(id -un) $USER $LOGNAME $(id -u) $(id -G); touch ~/a ~/.cache/a /tmp/a /dev/shm/a /code/a"
    job = ada.submit(f"umask 077; {who}; id -u >> /output/model.pt; {WAIT}; false", resumable=True, retain="1h")
    ada.await_line(job, "ready")
    first = [f"{ada.user} {ada.user} {ada.user} 41001 41002 {TEAM}"]
    assert ada.log(job)[:1] == first

    client.users.set_identity(ada.user, uid=41003, gid=41003)
    (runner := stack.runner()).kill()
    eventually(lambda: not is_alive(runner))
    assert eventually(lambda: _once_adopted(ada, job, who)) == first
    release(job)
    assert ada.wait(job).state == "failed"
    assert in_shell(ada, job, f"{who} && cat /output/model.pt") == [*first, "41001"]

    ada.client.jobs.resume(job.id)
    eventually(lambda: f"{ada.user} {ada.user} {ada.user} 41003 41003" in ada.log(job))
    assert eventually(lambda: len(lines := _once_adopted(ada, job, "cat /output/model.pt")) == 2 and lines) == [
        "41001",
        "41003",
    ]
    ada.client.jobs.stop(job.id)
    ada.wait(job)
    ada.client.jobs.release(job.id)


def _once_adopted(jobs, job, script):
    with contextlib.suppress(TrainshedError):
        return in_shell(jobs, job, script)
    return []


def test_an_account_is_looked_up_and_nobody_stands_in_for_a_missing_one(member, nas, name):
    entry, known, missing = pwd.getpwnam("daemon"), member(account="daemon"), member(account="no-such-account")
    assert known.printed(known.run("echo $USER $(id -u) $(id -gn)")) == [f"daemon {entry.pw_uid} daemon"]
    nas.chmod(0o777)
    job = missing.run("echo started", output={"storage": name})
    assert (job.reason_code, missing.log(job)) == ("bad_input", [])
    assert "Node a does not know the account `no-such-account`" in job.reason
    assert not (nas / job.id).exists()


@pytest.mark.parametrize(("uid", "gid"), [(0, 100), (1001, 0), (OWN_IDS[0], 100)])
def test_an_account_with_roots_ids_or_another_users_own_is_refused(looked_up, uid, gid):
    with pytest.raises(BadInputError, match="the account `ada`"):
        looked_up(uid, gid, [gid])


def test_an_account_loses_roots_group(looked_up):
    assert looked_up(1001, 100, [100, 0, TEAM]).groups == (100, TEAM)


def test_a_node_that_cannot_change_users_says_what_that_means(stack, client, name, tmp_path):
    finding = examine_users(Sandbox(bwrap="bwrap"))
    assert finding.status == "note"
    assert ONE_USER_FOR_ALL in finding.detail

    can = client.nodes.get("a").changes_users
    said = stack.cli("storage", "add", name, "--folder", tmp_path).stderr
    assert (ONE_USER_FOR_ALL in said) != can
    numbers = itertools.count()

    def add_before_the_nodes_next_report():
        query(stack, "scheduler", "UPDATE nodes SET changes_users = false")
        said = stack.cli("storage", "add", f"{name}-{next(numbers)}", "--folder", tmp_path).stderr
        return f"On a, all jobs are one Unix user. {ONE_USER_FOR_ALL}" in said

    try:
        eventually(add_before_the_nodes_next_report)
    finally:
        query(stack, "scheduler", "UPDATE nodes SET changes_users = $1", can)


def test_a_folder_whose_path_the_node_cannot_walk_is_mounted_all_the_same(launch, sandbox, tmp_path):
    """As on NFS with root_squash. Here the path is gone instead, and the node has a strict umask."""
    (data := tmp_path / "data").mkdir(mode=0o700)
    (data / "a").write_text("hers\n")
    os.chown(data, 41001, 41001)
    command = "cat /in/a /file; echo new > /out/b; touch /in/c 2>/dev/null || echo read-only; echo /proc/self/fd/*"
    mounts = {point: {"storage": "nas", "read_only": point != "/out"} for point in ("/in", "/out", "/file")}
    launch.spec, launch.identity = JobSpec(command=command, mounts=mounts), UnixIdentity(uid=41001, gid=41001)
    launch.inputs = JobInputs(
        mounts={point: ResolvedStorage(storage="nas", folder="/nas", path="") for point in mounts}
    )
    launch.audience = None
    folders, log = ReplicaFolders(tmp_path / "replica", launch, Host(sandbox)), []
    with contextlib.ExitStack() as stack:
        stack.callback(os.umask, os.umask(0o077))
        for point, path in zip(mounts, (data, data, data / "a"), strict=True):
            stack.callback(os.close, descriptor := os.open(path, os.O_PATH))
            folders.lend_shared(mount_volume(point), tmp_path / "closed", descriptor)
        folders.finish_staging()
        assert execute(folders, log.append, threading.Event()).exit_code == 0, log
    *lines, descriptors = "".join(log).splitlines()
    assert (lines, len(descriptors.split())) == (["hers", "hers", "read-only"], 4)
    assert ((data / "b").stat().st_uid, stat.S_IMODE((data / "b").stat().st_mode)) == (41001, 0o644)
    assert not list((tmp_path / "replica/attached").iterdir())


def test_a_job_in_an_image_and_its_shell_have_the_users_name_and_groups(member, nas, name, release):
    ada, who = member(groups=[TEAM]), "id -un; umask; echo $0 >> /team/notes"
    mounts = {"/team": {"storage": name, "path": "team", "read_only": False}}
    with ImageRegistry() as registry:
        image = registry.push("id", [programs(sh="sh", id="id", sleep="sleep")])
        job = ada.submit(f"{who}; {WAIT}", environment={"image": image}, mounts=mounts)
        ada.await_line(job, "ready")
        registry.shutdown()
    assert ada.log(job)[-3:-1] == in_shell(ada, job, who) == [ada.user, "0022"]
    notes = (nas / "team/notes").stat()
    assert (notes.st_uid, notes.st_gid) == (ada.client.users.identity(ada.user).uid, TEAM)
    assert len((nas / "team/notes").read_text().splitlines()) == 2
    release(job)
    assert ada.wait(job).state == "succeeded"


def test_users_share_an_image_and_each_owns_its_files(member):
    script = "cat /etc/motd; test -O /etc/motd; echo spoiled > /etc/motd; chmod 600 /etc/motd"
    with ImageRegistry() as registry:
        image = registry.push("one", [programs(sh="sh", cat="cat", chmod="chmod"), layer({"etc/motd": "image\n"})])
        for jobs, how in ((member(), "Built the environment"), (member(), "is cached on this node")):
            job = jobs.run(f"set -e; {script}", environment={"image": image})
            assert jobs.printed(job)[-1] == "image"
            assert how in timeline(jobs, job)
        registry.shutdown()


def test_without_idmapped_mounts_each_user_gets_a_copy_of_an_image(launch, sandbox, tmp_path, monkeypatch):
    monkeypatch.setattr(root_mounts, "owning", lambda *_: ["/bin/false"])
    launch.spec, launch.identity = JobSpec(command="test -O /bin/sh && : > /bin/new"), UnixIdentity(uid=41001, gid=41)
    folders, notices = ReplicaFolders(tmp_path / "replica", launch, Host(sandbox)), []
    folders.folder.mkdir()
    with ImageRegistry() as registry, contextlib.ExitStack() as held:
        staging = Staging(folders, Cache(tmp_path / "cache", GIB), held, notices.append, print, lambda: None)
        folders.software = pull_image(staging, registry.push("one", [programs(sh="sh")]))
        registry.shutdown()
        folders.finish_staging()
        assert execute(folders, print, threading.Event()).exit_code == 0
        assert not (folders.software.folder / "bin/new").exists()
    assert "makes one for this user" in notices[-1]


def test_an_environment_that_one_user_built_serves_another_unchanged(stack, member, name, tmp_path):
    files = {f"bin/.{name}-post-link.sh": 'umask 077; echo built > "$PREFIX/private"'}
    script = "cat $CONDA_PREFIX/private; ls ~/.cache; touch ~/.cache/mine; ! rm $CONDA_PREFIX/private 2>/dev/null"
    (tmp_path / "index").mkdir()
    with PackageIndex(tmp_path / "index") as index:
        stack.open_to_jobs(index.server_port)
        text = f"channels: [{index.add_conda_channel(name, files)}]\ndependencies: [{name}]"
        first, second = member(), member()
        built = first.run(script, environment={"conda": {"content": text}})
        index.shutdown()
        stack.open_to_jobs()
    assert first.printed(built)[-1] == "built"
    assert second.printed(second.run(script, environment={"conda": {"content": text}})) == ["built"]

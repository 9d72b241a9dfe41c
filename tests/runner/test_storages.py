import io
import json
import os
import socket
import zipfile

import pytest
from minio import Minio

from tests.fixtures import Jobs
from trainshed import BadInputError, ConflictError, ForbiddenError, NotFoundError

pytestmark = pytest.mark.needs("one_node")


@pytest.fixture
def nas(client, name, tmp_path):
    """The folder of the storage `name`."""
    folder = tmp_path / "nas"
    (folder / "set").mkdir(parents=True)
    (folder / "set/a.txt").write_text("alpha\n")
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o777)
    client.storages.add(name, folder=folder)
    return folder


class SecondBucket:
    """Beside the stack's own, on its MinIO. The storage is its prefix `team`."""

    def __init__(self, stack, name):
        address, self.secret = f"127.0.0.1:{stack.config['ports']['minio']}", stack.config["passwords"]["minio"]
        self.name, self.minio = name, Minio(address, "trainshed", self.secret, secure=False)
        self.minio.make_bucket(name)
        self.keys = {
            "s3": f"s3://{name}/team",
            "endpoint": f"http://{address}",
            "access_key": "trainshed",
            "secret_key": self.secret,
        }

    def put(self, path, text):
        self.minio.put_object(self.name, f"team/{path}", io.BytesIO(text.encode()), len(text))

    def contents(self):
        keys = [item.object_name for item in self.minio.list_objects(self.name, recursive=True)]
        return {key.removeprefix("team/"): self.minio.get_object(self.name, key).read() for key in keys}


@pytest.fixture
def bucket(stack, client, name):
    bucket = SecondBucket(stack, name)
    client.storages.add(name, **bucket.keys)
    return bucket


def timeline(jobs, job):
    return "\n".join(entry.message for entry in jobs.client.jobs.timeline(job.id))


def refusal(jobs, job):
    job = jobs.wait(job)
    assert (job.state, job.reason_code) == ("failed", "bad_input"), job.reason
    return job.reason


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_users_see_only_the_storages_that_they_may_use(stack, client, nas, name, new_user):
    user, token = new_user()
    with stack.client(token) as member:
        with pytest.raises(ForbiddenError):
            member.storages.add("mine", folder=nas)
        for sharing in ({"users": [user]}, {"everyone": True}):
            assert name not in [storage.name for storage in member.storages.list()]
            with pytest.raises(NotFoundError):
                member.storages.get(name)
            with pytest.raises(BadInputError, match=r"datasets\.train\.storage: You have no storage"):
                member.jobs.submit({"command": "true", "datasets": {"train": {"storage": name}}})
            client.storages.share(name, **sharing)
            assert name in [storage.name for storage in member.storages.list()]
            member.jobs.submit({"command": "true", "datasets": {"train": {"storage": name}}})
            for change in (member.storages.share, member.storages.delete):
                with pytest.raises(ForbiddenError):
                    change(name)
            client.storages.share(name, users=["admin"])
    with pytest.raises(ConflictError):
        client.storages.add(name, folder=nas)


def test_the_command_line_manages_storages_and_shows_no_key(stack, bucket, name, new_user):
    user = new_user()[0]
    where = ["--s3", bucket.keys["s3"], "--endpoint", bucket.keys["endpoint"], "--access-key", "trainshed"]
    said = stack.cli(
        "storage", "add", f"{name}-2", *where, "--user", "admin", "--read-only", input=bucket.secret
    ).stdout
    said += stack.cli("storage", "share", f"{name}-2", "--user", "admin", "--user", user).stdout
    said += stack.cli("storage", "list").stdout
    shown = json.loads(stack.cli("storage", "get", f"{name}-2", "--json").stdout)
    assert (shown["users"], shown["read_only"]) == (["admin", user], True)
    assert bucket.secret not in said + str(shown)
    stack.cli("storage", "delete", f"{name}-2")
    assert bucket.contents() == {}


def test_s3_access_is_tried_at_registration(client, bucket):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for change, complaint in [
            ({"secret_key": "wrong"}, "s3: .*SignatureDoesNotMatch"),
            ({"s3": "s3://absent"}, "s3: .*NoSuchBucket"),
            ({"endpoint": f"http://127.0.0.1:{unused.getsockname()[1]}"}, "endpoint: .*cannot be reached"),
        ]:
            with pytest.raises(BadInputError, match=complaint):
                client.storages.add("wrong", **bucket.keys | change)


def test_what_cannot_work_is_refused_at_submission(client, jobs, bucket, name, tmp_path):
    client.storages.add(f"{name}-ro", folder=tmp_path, read_only=True)
    s3, fixed = {"storage": name}, {"storage": f"{name}-ro"}
    for keys, complaint in [
        ({"mounts": {"/mnt": s3 | {"read_only": False}}}, "mounts./mnt.read_only: .*`output: "),
        ({"mounts": {"/mnt": fixed | {"read_only": False}}}, "mounts./mnt: .*read-only"),
        ({"output": fixed}, "output: .*read-only"),
        ({"mounts": {"/mnt": s3, "/mnt/a": s3}}, "overlaps /mnt/a"),
        ({"mounts": {"/data/a/b": s3}, "datasets": {"a": s3}}, "needs /data/a"),
    ]:
        with pytest.raises(BadInputError, match=complaint):
            jobs.submit("true", **keys)


def test_a_folder_as_channels_and_mounts(jobs, nas, name):
    job = jobs.run(
        """
        cat /data/all/set/a.txt /data/one/a.txt /mnt/fixed/a.txt /mnt/file
        for path in /data/all/x /data/one/a.txt /mnt/fixed/x; do touch $path 2>/dev/null || echo refused; done
        echo written > /mnt/open/new.txt
        ls -l /proc/[0-9]*/fd 2>/dev/null | grep -c -e /nas -e /mnt/ || true
        """,
        datasets={"all": {"storage": name}, "one": {"storage": name, "path": "set/a.txt"}},
        mounts={
            "/mnt/fixed": {"storage": name, "path": "set"},
            "/mnt/file": {"storage": name, "path": "set/a.txt"},
            "/mnt/open": {"storage": name, "path": "set", "read_only": False},
        },
    )
    assert jobs.printed(job) == ["alpha"] * 4 + ["refused"] * 3 + ["0"]
    assert (nas / "set/new.txt").read_text() == "written\n"
    assert (nas / "set").stat().st_uid == os.geteuid()


def test_a_place_that_cannot_be_used_fails_the_job(stack, client, jobs, nas, name, tmp_path):
    (tmp_path / "outside").mkdir()
    (nas / "link").symlink_to(tmp_path / "outside")
    client.storages.add(f"{name}-above", folder=stack.home.parent)
    client.storages.add(f"{name}-within", folder=stack.home / "logs")
    cases = {
        "datasets.train: The storage": {"datasets": {"train": {"storage": name, "path": "absent"}}},
        "is a link": {"mounts": {"/mnt": {"storage": name, "path": "link"}}},
        "output: In the storage": {"output": {"storage": name, "path": "link/results"}},
        "own data": {"mounts": {"/mnt": {"storage": f"{name}-above"}}},
        "output: The storage": {"output": {"storage": f"{name}-within"}},
    }
    for complaint, job in {complaint: jobs.submit("true", **keys) for complaint, keys in cases.items()}.items():
        assert complaint in refusal(jobs, job)
        assert not (stack.home / "logs" / job.id).exists()
    assert not list((tmp_path / "outside").iterdir())


def test_s3_is_cached_until_its_objects_change(jobs, bucket, name):
    bucket.put("set/deep/a b+c.txt", "one\n")
    bucket.put("set-2/other", "")
    keys = {
        "datasets": {"all": {"storage": name, "path": "set"}, "one": {"storage": name, "path": "set/deep/a b+c.txt"}},
        "mounts": {"/mnt/s3": {"storage": name, "path": "set"}},
    }
    command = "cat /data/all/*/* /data/one/* /mnt/s3/*/*; touch /mnt/s3/x 2>/dev/null || echo refused"
    first, second = jobs.run(command, **keys), jobs.run("env; cat /proc/*/cmdline /.trainshed/*", **keys)
    bucket.put("set/deep/a b+c.txt", "two\n")
    third, absent = jobs.submit(command, **keys), jobs.submit("true", datasets={"a": {"storage": name, "path": "se"}})
    assert jobs.printed(first) == ["one"] * 3 + ["refused"]
    assert jobs.printed(jobs.wait(third)) == ["two"] * 3 + ["refused"]
    assert ["Downloading" in timeline(jobs, job) for job in (first, second, third)] == [True, False, True]
    assert bucket.secret not in str(jobs.log(second)) + second.model_dump_json()
    assert refusal(jobs, absent).startswith("datasets.a: ")


TWO_ATTEMPTS = """\
echo attempt $TRAINSHED_ATTEMPT
rm -rf /output/* run.sh
mkdir /output/deep
echo weights > /output/deep/$TRAINSHED_ATTEMPT.pt
ln -s deep /output/link
[ $TRAINSHED_ATTEMPT = 2 ]
"""


@pytest.mark.parametrize("kind", ["nas", "bucket"])
def test_each_attempt_is_delivered_however_it_ends(request, jobs, name, tmp_path, kind):
    storage = request.getfixturevalue(kind)
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("run.sh", TWO_ATTEMPTS)
    (tmp_path / "run.sh").write_text(TWO_ATTEMPTS)
    code = tmp_path / ("code.zip" if kind == "nas" else "run.sh")
    job = jobs.run("bash run.sh", code=code, resumable=True, output={"storage": name, "path": "runs/digits"})

    def delivered():
        if kind == "nas":
            return files_in(storage / "runs/digits" / job.id)
        return {key.removeprefix(f"runs/digits/{job.id}/"): data.decode() for key, data in storage.contents().items()}

    def expected(attempt):
        log = "".join(f"attempt {number}\n" for number in range(1, attempt + 1))
        return {"code/run.sh": TWO_ATTEMPTS, "log/worker-0.log": log, f"output/deep/{attempt}.pt": "weights\n"}

    assert (job.state, delivered()) == ("failed", expected(1))
    job = jobs.wait(jobs.client.jobs.resume(job.id))
    assert (job.state, delivered()) == ("succeeded", expected(2))
    assert ("without 1 link" in timeline(jobs, job)) == (kind == "bucket")


def test_a_stopped_job_is_delivered_and_needs_access_to_resume(stack, client, jobs, nas, name, new_user):
    user, token = new_user()
    client.storages.share(name, users=[user])
    command = "echo half > /output/a.pt; echo ready; sleep 600"
    with stack.client(token) as member:
        job = member.jobs.submit({"command": command, "resumable": True, "output": {"storage": name}})
        jobs.await_line(job, "ready")
        member.jobs.stop(job.id)
        assert jobs.wait(job).state == "stopped"
        assert files_in(nas / job.id / "output") == {"a.pt": "half\n"}
        client.storages.share(name)
        with pytest.raises(BadInputError, match=r"output\.storage: You have no storage"):
            member.jobs.resume(job.id)


def test_a_copy_in_s3_reaches_only_those_who_see_its_job(stack, client, bucket, name, new_user, tmp_path):
    client.storages.share(name, everyone=True)
    (_, adas_key), (bo, bos_key), (_, strangers_key) = (new_user() for _ in range(3))
    bucket.put("runs/notes", "open\n")
    with stack.client(adas_key) as ada, stack.client(bos_key) as friend, stack.client(strangers_key) as stranger:
        output = {"storage": name, "path": "runs"}
        job = Jobs(ada, tmp_path).run("echo weights > /output/w", output=output, visibility={"users": [bo]})

        def read(user, path):
            jobs = Jobs(user, tmp_path)
            return jobs, jobs.submit("find /data/a -type f -printf '%f\\n' | sort", datasets={"a": output | path})

        folder, file = ({"path": f"runs/{job.id}/{inner}"} for inner in ("output", "output/w"))
        allowed = [read(friend, {}), read(friend, file), read(stranger, {})]
        refused = [read(stranger, folder), read(stranger, file)]
        found = [jobs.printed(jobs.wait(each)) for jobs, each in allowed]
        assert found == [["notes", "w", "worker-0.log"], ["w"], ["notes"]]
        assert ["has no `runs/" in refusal(*each) for each in refused] == [True, True]


def test_a_large_output_reaches_s3_whole(jobs, bucket, name):
    job = jobs.run("seq 2500000 > /output/large; touch /output/empty", output={"storage": name})
    contents = bucket.contents()
    assert contents[f"{job.id}/output/large"] == "".join(f"{number}\n" for number in range(1, 2_500_001)).encode()
    assert contents[f"{job.id}/output/empty"] == b""


def test_a_failed_delivery_is_told_and_loses_nothing(jobs, nas, name, tmp_path):
    (tmp_path / "outside").mkdir()
    job = jobs.run(
        f"echo weights > /output/a.pt; ln -s {tmp_path}/outside /mnt/$TRAINSHED_JOB_ID",
        mounts={"/mnt": {"storage": name, "read_only": False}},
        output={"storage": name},
    )
    assert job.state == "succeeded"
    assert "could not be copied" in timeline(jobs, job)
    assert not list((tmp_path / "outside").iterdir())
    jobs.client.jobs.download(job.id, tmp_path / "own")
    assert files_in(tmp_path / "own") == {"a.pt": "weights\n"}

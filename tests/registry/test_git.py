import json

import pytest

from tests.git_server import TOKEN, USERNAME, GitServer, Repository, lfs_pointer
from trainshed import BadInputError, ForbiddenError, NotFoundError

pytestmark = pytest.mark.needs("one_node")


@pytest.fixture
def server(tmp_path):
    with GitServer(tmp_path) as server:
        yield server


@pytest.fixture
def allowed(server, client):
    client.git_hosts.add(server.host)
    yield server
    client.git_hosts.delete(server.host)


def test_a_host_must_be_allowed_by_an_administrator(stack, server, jobs, new_user):
    with pytest.raises(BadInputError, match=f"code.git: .*trainshed git-host add {server.host}"):
        jobs.submit("true", code={"git": server.url()})
    assert server.requests == []
    with stack.client(new_user()[1]) as member:
        with pytest.raises(ForbiddenError):
            member.git_hosts.add(server.host)
        with pytest.raises(ForbiddenError):
            member.git_hosts.delete(server.host)
    with pytest.raises(NotFoundError):
        jobs.client.git_hosts.delete(server.host)


def test_a_job_and_its_clone_run_the_commit_of_the_submission(allowed, jobs):
    commit = allowed.repository.commit({"train.sh": "echo first"})
    blocker = jobs.submit("sleep 600", resources={"cpu": 4})
    job = jobs.submit("bash train.sh", code={"git": allowed.url(), "ref": "main"})
    allowed.repository.commit({"train.sh": "echo second"})
    jobs.client.jobs.stop(blocker.id)
    assert job.spec["code"] == {"git": allowed.url(), "ref": "main", "commit": commit}
    clone = jobs.client.jobs.clone(job.id)
    later = jobs.submit("bash train.sh", code={"git": allowed.url(), "ref": "main"})
    assert [jobs.printed(jobs.wait(each)) for each in (job, clone, later)] == [["first"], ["first"], ["second"]]


def test_what_a_commit_becomes(allowed, jobs):
    repository = allowed.repository
    (repository.folder / "inside").symlink_to("a/b")
    (repository.folder / "outside").symlink_to("../elsewhere")
    files = {"a/b": "same", "a.txt": "same", "empty": "", "large": "x" * 9_000_000, "run": "#!/bin/sh\necho ran"}
    first = repository.commit(files | {".gitattributes": "a.txt export-ignore"})
    (repository.folder / "run").chmod(0o755)
    repository.add_submodule("module", "../absent", first)
    repository.git("config", "--file=.gitmodules", "submodule.module.update", "none")
    commit = repository.commit({})
    job = jobs.run("ls -A | xargs; ./run; wc -c < large; cat inside", code={"git": allowed.url(), "ref": commit[:8]})
    assert jobs.printed(job) == [
        ".gitattributes .gitmodules a a.txt empty inside large module run",
        "ran",
        "9000000",
        "same",
    ]
    assert job.notices == [
        "Left out (links that point outside the folder): outside",
        "Left out (submodules with `update = none`): module/",
    ]


@pytest.fixture
def other(tmp_path):
    (tmp_path / "other").mkdir()
    with GitServer(tmp_path / "other") as server:
        yield server


def test_submodules_and_lfs_files_arrive_and_the_token_stays_with_its_host(allowed, other, jobs):
    hosts, project, library = jobs.client.git_hosts, allowed.repository, Repository(allowed.root / "library")
    hosts.add(allowed.host, username=USERNAME, token=TOKEN)
    library.add_submodule("deep", other.url(), other.repository.commit({"c.txt": "deep\n"}))
    pinned = library.commit({"b.txt": "pinned\n", "small.bin": allowed.add_lfs_object(b"small\n")})
    library.commit({"b.txt": "later\n"})
    project.add_submodule("vendor/lib", "../../library/.git", pinned)
    large = allowed.add_lfs_object(b"w" * 9_000_000)
    project.commit({"w.pt": large, "twin.pt": large, "vendor/lib.txt": ""})
    command = "cd vendor/lib; cat b.txt small.bin deep/c.txt; cat ../../*.pt | wc -c"
    code = {"git": allowed.url("private")}

    with pytest.raises(BadInputError, match=f"code.git: .*'vendor/lib/deep'.*git-host add {other.host}"):
        jobs.submit(command, code=code)
    assert other.requests == []
    hosts.add(other.host)
    assert jobs.printed(jobs.run(command, code=code)) == ["pinned", "small", "deep", "18000000"]
    other.lfs_objects = allowed.lfs_objects
    for store in (f"http://{other.host}/smart", f"http://{allowed.host}/elsewhere/{other.host}/smart"):
        allowed.lfs_store = store
        other.requests.clear()
        jobs.client.jobs.dry_run({"command": command, "code": code})
        assert any("/lfs/" in path for path in other.requests)
    assert other.authorizations == {None}
    hosts.delete(other.host)


def test_content_that_cannot_be_had_is_refused(allowed, other, jobs):
    def refusal():
        with pytest.raises(BadInputError) as raised:
            jobs.submit("true", code={"git": allowed.url()})
        return str(raised.value)

    project = allowed.repository
    project.commit({"w.pt": lfs_pointer(b"weights")})
    assert "Git LFS file 'w.pt' cannot be had (the host does not have it)" in refusal()
    allowed.add_lfs_object(b"weights")
    assert "answered 401" in refusal()
    allowed.lfs_store, allowed.lfs_objects = (
        f"http://{allowed.host}/smart",
        dict.fromkeys(allowed.lfs_objects, b"wrong"),
    )
    assert "wrong checksum" in refusal()
    project.commit({".lfsconfig": f"[lfs]\nurl = {other.url()}/info/lfs\n"})
    assert f"Code may not come from {other.host}" in refusal()
    assert other.requests == []
    project.add_submodule("lib", allowed.url(), "0123" * 10)
    project.commit({})
    assert refusal().startswith(f"code.git: The submodule 'lib' cannot be had. {allowed.url()} has no branch")


def test_a_private_repository_opens_with_the_hosts_token(stack, allowed, jobs):
    allowed.repository.commit({"a": "private"})
    with pytest.raises(BadInputError, match="--username"):
        jobs.submit("true", code={"git": allowed.url("private")})
    stack.cli("git-host", "add", allowed.host, "--username", USERNAME, input=f"{TOKEN}\n")
    listing = stack.cli("git-host", "list", "--json").stdout
    assert [host["has_token"] for host in json.loads(listing) if host["host"] == allowed.host] == [True]
    job = jobs.run("cat a", code={"git": allowed.url("private")})
    assert jobs.printed(job) == ["private"]
    assert TOKEN not in listing + job.model_dump_json()


def test_a_token_is_not_sent_unencrypted_unless_that_is_asked_for(jobs, tmp_path):
    with GitServer(tmp_path, "127.0.0.2") as server:  # which is not one of the names of localhost
        server.repository.commit({"a": ""})
        jobs.client.git_hosts.add(server.host, username=USERNAME, token=TOKEN)
        with pytest.raises(BadInputError, match="--token-over-http"):
            jobs.submit("true", code={"git": server.url("private")})
        jobs.client.git_hosts.add(server.host, username=USERNAME, token=TOKEN, token_over_http=True)
        jobs.submit("true", code={"git": server.url("private")})
        jobs.client.git_hosts.delete(server.host)


def test_refusals_name_the_field_and_the_mend(allowed, jobs):
    with pytest.raises(BadInputError, match=r"code\.ref: .*no default branch"):
        jobs.submit("true", code={"git": allowed.url()})
    allowed.repository.commit({})
    with pytest.raises(BadInputError, match=r"code\.git: .*holds no file"):
        jobs.submit("true", code={"git": allowed.url()})
    with pytest.raises(BadInputError, match=r"code\.git: .*not found.*Check the address"):
        jobs.submit("true", code={"git": allowed.url() + "/absent"})
    allowed.requests.clear()
    with pytest.raises(BadInputError, match="Redirects are not followed"):
        jobs.submit("true", code={"git": allowed.url("moved")})
    assert all(path.startswith("/moved/") for path in allowed.requests)

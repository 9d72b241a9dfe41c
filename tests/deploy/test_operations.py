"""One stack is traced, backed up and upgraded. A second is restored from its backup."""

import asyncio
import gzip
import json
import re
import secrets
import shutil
import subprocess
from importlib.metadata import distribution
from pathlib import Path

import pytest
from pydantic import SecretStr
from sqlalchemy import insert

import trainshed
import trainshed_scheduler
from tests.collector import Collector
from tests.database import locked, query
from tests.fixtures import Jobs
from tests.harness import TRAINSHED, Stack, eventually
from tests.logins import PASSWORD
from trainshed_deploy.backup import local
from trainshed_deploy.backup.commands import back_up_to
from trainshed_deploy.backup.folder import BackupFolder
from trainshed_deploy.backup.revocations import newest_record
from trainshed_deploy.stack.home import Home
from trainshed_deploy.stack.schemas import migrations_of
from trainshed_deploy.stack.servers import store_settings
from trainshed_gateway.access.credentials import digest
from trainshed_gateway.tables import UserRow
from trainshed_scheduler.state.schema import MIGRATIONS
from trainshed_shared.database import Database

pytestmark = pytest.mark.xdist_group("operations")

SCHEMAS = ("gateway", "scheduler", "registry")
TRAINING = """
    from aim import Run

    run = Run()
    for step in range(300):
        run.track(1 / (1 + step), name="loss")
    print("trained on", open("/data/train/numbers.txt").read())
    open("/output/weights.pt", "w").write("weights")
"""
SAVING_OFTEN = """
    if [ $TRAINSHED_ATTEMPT = 2 ]; then [ "$WORD" = "its secret" ] && echo "found $(cat /output/step)"; exit; fi
    for step in $(seq 100000); do echo $step > /output/next; mv /output/next /output/step; sleep 1; done
"""
NEXT_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9999", {last!r}


def upgrade():
    op.add_column("jobs", sa.Column("novelty", sa.Text(), nullable=False, server_default="new"))
"""


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector
        collector.shutdown()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, collector):
    """What is put in its `site` folder is found before what is installed."""
    stack = Stack(folder := tmp_path_factory.mktemp("operated"))
    stack.site = folder / "site"
    stack.site.mkdir()
    tracing = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "200"}
    stack.env |= {"PYTHONPATH": str(stack.site), **tracing}
    try:
        stack.up("--node", "name=a,cpu=4,memory=8Gi")
        stack.env = {name: value for name, value in stack.env.items() if name not in tracing}
        yield stack
    finally:
        stack.down()


def submit_in_a_trace(http, job):
    trace = secrets.token_hex(16)
    response = http.post("/jobs", json=job, headers={"traceparent": f"00-{trace}-{secrets.token_hex(8)}-01"})
    return trace, response.raise_for_status().json()["id"]


def test_a_trace_follows_a_submission_across_http_and_nats(stack, collector, client, http, name, tmp_path):
    (tmp_path / "numbers.txt").write_text("1")
    client.datasets.upload(name, tmp_path)
    trace, job_id = submit_in_a_trace(http, {"command": "true", "datasets": {"a": name}, "secret_env": {"S": name * 2}})
    ticket = http.post("/tickets", json={"path": f"/api/v1/jobs/{job_id}"}).json()["ticket"]
    http.get(f"/jobs/{job_id}", params={"ticket": ticket}).raise_for_status()
    assert client.jobs.wait(job_id, timeout=60).state == "succeeded"

    def way_to(service, span_name):
        spans = {span.id: span for span in collector.spans(trace)}
        way = [span for span in spans.values() if (span.service, span.name) == (service, span_name)]
        while way and way[0].parent in spans:
            way.insert(0, spans[way[0].parent])
        return [f"{span.service}: {span.name}" for span in way]

    submission = ["gateway: POST /api/v1/{rest:path}", "scheduler: POST /api/v1/jobs"]
    ways = [
        [*submission, "registry: PUT /internal/pins/{job_id}"],
        [*submission, "leader: job starting"],
        [
            *submission,
            "bridge: job succeeded",
            "scheduler: publish trainshed.events.job.succeeded",
            "gateway: process trainshed.events.job.succeeded",
        ],
    ]
    eventually(lambda: [way_to(*way[-1].split(": ")) for way in ways] == ways)
    for secret in (name * 2, ticket, stack.token):
        assert secret.encode() not in b"".join(collector.bodies)


def everything_in(client, folder, but):
    """All that users can see of jobs, models and datasets."""

    def files(paths):
        return {path.name: path.read_bytes() for path in paths}

    jobs = [job for job in client.jobs.list() if job.id != but.id]
    return {
        "jobs": jobs,
        "timelines": [list(client.jobs.timeline(job.id)) for job in jobs],
        "logs": [list(client.logs.read(job.id)) for job in jobs],
        "outputs": [files(client.jobs.download(job.id, folder / job.id)) for job in jobs],
        "curves": client.runs.curves([job.id for job in jobs]).items,
        "models": [
            (each, files(client.models.download(each.name, folder / each.name))) for each in client.models.list()
        ],
        "datasets": [files(client.datasets.download(each.name, folder / each.name)) for each in client.datasets.list()],
    }


def test_a_backup_of_a_busy_stack_is_restored_into_an_empty_home(stack, idle, jobs, new_user, name, tmp_path):
    client, (member, members_key) = jobs.client, new_user()
    client.users.set_password(member, PASSWORD)
    (tmp_path / "numbers.txt").write_text("1 2 3")
    client.datasets.upload(name, tmp_path / "numbers.txt")
    saving = jobs.submit(SAVING_OFTEN, resumable=True, retry=1, secret_env={"WORD": "its secret"})
    trained = jobs.run_script(TRAINING, datasets={"train": name})
    client.jobs.publish(trained.id, f"model-{name}")
    deleted = jobs.run("echo deleted while the backup runs; echo a > /output/a; exit 3")
    eventually(lambda: client.jobs.get(saving.id).saved_at)
    before = everything_in(client, tmp_path / "before", but=saving)
    assert [len(curve.values) for curve in before["curves"] if curve.metric == "loss"] == [300]

    # A lock on a table holds the backup up just after its snapshot, while the stack moves on.
    with locked(stack, "registry", "mappings") as is_awaited:
        command = [*TRAINSHED, "backup", tmp_path / "backup", "--json"]
        backup = subprocess.Popen(command, env=stack.env, stdout=subprocess.PIPE)
        eventually(is_awaited)
        client.jobs.delete(deleted.id)
        later = jobs.run("echo too late")
        for _ in range(4):
            last = client.jobs.get(saving.id).saved_at
            eventually(lambda last=last: client.jobs.get(saving.id).saved_at != last)
    assert json.loads(backup.communicate(timeout=120)[0])["jobs"] == len(before["jobs"]) + 1
    assert not any(path.stat().st_mode & 0o077 for path in (tmp_path / "backup", *(tmp_path / "backup").rglob("*")))
    live = [stack.token, stack.config["signing_key"], *map(stack.config["passwords"].get, ("ray", "nats", "minio"))]
    assert not any(each in (tmp_path / "backup/keys.json").read_text() for each in live)
    assert later.id not in (tmp_path / "backup/objects.jsonl").read_text()
    assert "already" in stack.cli("restore", tmp_path / "backup", check=False).stderr

    idle.cli("restore", tmp_path / "backup", "--revoke-access")
    idle.cli("backup", tmp_path / "again", "--base", tmp_path / "backup")  # of a stack that is not running
    again = BackupFolder(tmp_path / "again")
    assert {again.blob(each.sha256).stat().st_nlink for each in again.objects() if saving.id not in each.key} == {2}
    with idle.up("--node", "name=a,cpu=4,memory=8Gi").client(idle.token) as restored:
        assert everything_in(restored, tmp_path / "after", but=saving) == before
        there = Jobs(restored, tmp_path)
        resumed = there.wait(saving)
        assert [attempt.reason_code for attempt in resumed.attempts] == ["node_lost", None]
        assert re.fullmatch(r"found \d+", there.printed(resumed)[-1])
        assert there.printed(there.wait(restored.jobs.clone(trained.id)))[-1] == "trained on 1 2 3"

        assert [user.name for user in restored.users.list() if not user.disabled] == ["admin"]
        restored.users.update(member, disabled=False)
        assert [idle.http(key).get("/jobs").status_code for key in (stack.token, members_key)] == [401, 401]
        assert not restored.users.get(member).has_password
        assert idle.config["signing_key"] != stack.config["signing_key"]
        assert idle.http(restored.keys.create(user=member).token).get("/jobs").status_code == 200


def test_a_restore_keeps_revoked_what_the_old_home_or_a_later_backup_knows(
    stack, client, idle, new_user, name, tmp_path
):
    (ada, kept), (bo, bos), early, late = new_user(), new_user(), client.keys.create(), client.keys.create()
    client.users.set_password(ada, PASSWORD)
    client.users.update(ada, admin=True)
    hook = client.subscriptions.create("webhook", url="https://hook.invalid/", types=["node.removed"])
    stack.cli("backup", monday := tmp_path / "backups/monday")
    client.keys.revoke(early.id)
    client.users.set_password(ada, PASSWORD * 2)
    client.users.update(ada, admin=False)
    client.users.update(bo, disabled=True)
    client.subscriptions.delete(hook.id)
    stack.cli("backup", tuesday := tmp_path / "backups/tuesday", "--base", monday)
    client.keys.revoke(late.id)

    assert f"as {stack.home} has it" in idle.cli("restore", monday).stderr
    with idle.up("--node", "name=a,cpu=1,memory=1Gi").client() as restored:
        keys = (stack.token, idle.token, kept, early.token, late.token, bos)
        assert [idle.http(key).get("/me").is_success for key in keys] == [True] * 3 + [False] * 3
        user = restored.users.get(ada)
        assert (user.admin, user.has_password, restored.subscriptions.get(hook.id).paused) == (False, False, True)

    def record_for(folder):
        """As on another machine, where the old home is not."""
        contents = BackupFolder(folder).contents().model_copy(update={"home": None})
        return newest_record(BackupFolder(folder), contents, print)

    hashes = {digest(key.token) for key in (early, late)}
    assert (record_for(monday).source, hashes & set(record_for(monday).kept["keys"])) == (tuesday, {digest(late.token)})
    idle.cli("backup", tmp_path / "backups/of-the-restored", "--base", monday)  # which never had Tuesday's keys
    assert record_for(tuesday) is None


def test_an_old_home_is_only_read_and_is_passed_over_if_damaged(programs, tmp_path, monkeypatch):
    home, backup, said = Home(tmp_path / "home"), BackupFolder(tmp_path / "backup"), []
    home.create()
    home.configure(None)

    async def begin(servers):
        for schema, url in servers.database_urls.items():
            await (database := Database(url, schema)).migrate(migrations_of(schema))
            await database.engine.dispose()
        async with servers.connected() as connections:
            await connections["gateway"].execute(insert(UserRow).values(name="admin", admin=True))
            await connections["gateway"].commit()

    def create_database():
        with local._data_servers(home) as servers:
            asyncio.run(begin(servers))

    def record():
        return newest_record(backup, backup.contents(), said.append)

    def files():
        return {path: path.stat().st_ctime_ns for path in home.path.rglob("*")}

    create_database()
    monkeypatch.setenv("TRAINSHED_HOME", str(home.path))
    back_up_to(backup.path, None, external=False)
    shutil.rmtree(home.path / "minio")
    before = files()
    assert (record().kept["users"], files(), said) == (["admin"], before, [])

    shutil.rmtree(home.path / "postgres")
    create_database()  # as `up` does, with the same key. That it has none of the keys revokes none.
    assert (record(), said) == (None, [])

    config = home.load()
    config.passwords["postgres"] = "of another stack.json"
    home.save(config)
    with monkeypatch.context() as patched:
        patched.setattr(local, "_START_SECONDS", 0.5)
        assert (record(), "was not ready" in said.pop()) == (None, True)
    (home.path / "postgres/global/pg_control").write_bytes(b"damaged")
    assert (record(), "postgres exited" in said.pop()) == (None, True)


def external_settings(stack, database, bucket):
    config = Home(stack.home).load()
    urls = {f"{name}_database_url": config.database_url(name).rpartition("/")[0] + f"/{database}" for name in SCHEMAS}
    settings = urls | store_settings(config) | {"s3_bucket": bucket, "secrets_key": config.secrets_key}
    return {f"TRAINSHED_{name.upper()}": value for name, value in settings.items()}


def test_external_servers_are_backed_up_and_restored_from_settings(stack, jobs, name, tmp_path):
    job = jobs.run("echo a > /output/a")
    jobs.client.users.login_link()
    old, new = external_settings(stack, "postgres", "trainshed"), external_settings(stack, name, name)
    query(stack, "postgres", f"CREATE DATABASE {name}")
    query(stack, "postgres", f"GRANT CREATE ON DATABASE {name} TO {', '.join(SCHEMAS)}")
    stack.cli("backup", first := tmp_path / "first", "--external", env=old)
    assert old["TRAINSHED_SECRETS_KEY"] not in "".join(file.read_text() for file in first.glob("*.json"))

    def refusal(settings):
        return stack.cli("restore", first, "--external", env=settings, check=False).stderr.splitlines()[-1]

    assert "has tables" in refusal(old)
    blob = BackupFolder(first).blob(next(each.sha256 for each in BackupFolder(first).objects() if job.id in each.key))
    blob.write_bytes((whole := blob.read_bytes()) + b"!")
    assert f"{blob} is missing or damaged" in refusal(new)
    stack.cli("backup", tmp_path / "mended", "--external", "--base", first, env=old)
    assert (tmp_path / "mended" / blob.relative_to(first)).read_bytes() == whole
    blob.write_bytes(whole)
    table = first / "tables/gateway.audit.gz"
    whole = table.read_bytes()
    table.write_bytes(b"")
    assert f"{table} is missing or damaged" in refusal(new)
    table.write_bytes(whole)
    shutil.rmtree(tmp_path / "mended")
    assert "Neither the stack's old home nor" in stack.cli("restore", first, "--external", env=new).stderr
    stack.cli("backup", second := tmp_path / "second", "--external", env=new)

    def data_in(folder):
        rows = {file.name: sorted(gzip.decompress(file.read_bytes()).split(b"\n")) for file in folder.glob("tables/*")}
        # A restored node is not ready until it has reported.
        rows["scheduler.nodes.gz"] = [
            [each for each in row.split(b"\t") if each not in b"tf"] for row in rows["scheduler.nodes.gz"]
        ]
        rows["gateway.credentials.gz"] = [row for row in rows["gateway.credentials.gz"] if row.startswith(b"k-")]
        objects = sorted((each.key, each.size, each.sha256) for each in BackupFolder(folder).objects())
        return rows, objects, BackupFolder(folder).contents().schemas

    assert data_in(second) == data_in(first)
    kept = [gzip.decompress((each / "tables/gateway.credentials.gz").read_bytes()) for each in (first, second)]
    assert [b"\tlink\t" in each for each in kept] == [True, False]


def test_a_restore_lets_in_only_the_joined_nodes_that_are_named(stack, name, tmp_path):
    old, new = external_settings(stack, "postgres", "trainshed"), external_settings(stack, name, name)
    query(stack, "postgres", f"CREATE DATABASE {name}")
    query(stack, "postgres", f"GRANT CREATE ON DATABASE {name} TO {', '.join(SCHEMAS)}")
    assert stack.http(stack.token).post("/join-tokens", json={}).status_code == 201
    stack.cli("backup", tmp_path / "first", "--external", env=old)
    columns = BackupFolder(tmp_path / "first").contents().schemas["scheduler"].tables["nodes"]

    def rows_of(backup, table):
        return gzip.decompress(BackupFolder(tmp_path / backup).table("scheduler", table).read_bytes()).decode()

    # As if two machines had joined.
    node = dict(zip(columns, rows_of("first", "nodes").splitlines()[0].split("\t"), strict=True))
    joined = [node | {"name": each, "key_fingerprint": f"key of {each}"} for each in ("kept", "sold")]
    text = "".join("\t".join(row.values()) + "\n" for row in joined)
    BackupFolder(tmp_path / "first").table("scheduler", "nodes").write_bytes(gzip.compress(text.encode()))

    def restore(*options):
        return stack.cli("restore", tmp_path / "first", "--external", *options, env=new, check=False).stderr

    assert "--nodes kept,sold" in restore()
    assert "no joined node `kep`" in restore("--nodes", "kep")
    assert "Node sold is shut out" in restore("--nodes", "kept")
    stack.cli("backup", tmp_path / "second", "--external", env=new)
    assert re.findall(r"key of (\w+)", rows_of("second", "nodes")) == ["kept"]
    assert (bool(rows_of("first", "join_tokens")), rows_of("second", "join_tokens")) == (True, "")


def install_a_newer_version(site):
    package = shutil.copytree(Path(trainshed_scheduler.__file__).parent, site / "trainshed_scheduler")
    last = max(MIGRATIONS.glob("[0-9]*.py")).name[:4]
    (package / "migrations/9999_add_a_column.py").write_text(NEXT_MIGRATION.format(last=last))
    (about := site / "trainshed-99.0.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: trainshed\nVersion: 99.0\n")
    (about / "entry_points.txt").write_text(distribution("trainshed").read_text("entry_points.txt"))


def test_an_upgrade_spares_a_running_job_and_idles_no_node(stack, jobs, release, http, collector):
    client = jobs.client
    running = jobs.submit("n=0; until [ -e /cache/go ]; do echo $((n += 1)); sleep 0.1; done; echo $n > /output/last")
    jobs.await_line(running, "2")

    try:
        stack.cli("down", "--keep-jobs")
        install_a_newer_version(stack.site)
        stack.up()
        assert query(stack, "scheduler", "SELECT DISTINCT novelty FROM jobs") == [("new",)]
        assert client.nodes.get("a").version == "99.0"
        trace, other = submit_in_a_trace(http, {"command": "true"})
        assert client.jobs.wait(other, timeout=90).state == "succeeded"
        assert eventually(lambda: collector.spans(trace))  # the variables that the first `up` had still hold
        assert client.jobs.get(running.id).state == "running"
    finally:
        release(running)
    ended = jobs.wait(running)
    lines = jobs.printed(ended)
    assert lines == [str(number + 1) for number in range(len(lines))]
    assert (len(ended.attempts), [file.path for file in client.jobs.outputs(ended.id)]) == (1, ["last"])

    # Going back is refused by a service as it starts.
    database = Database(SecretStr(Home(stack.home).load().database_url("scheduler")), "scheduler")
    with pytest.raises(trainshed.ConflictError, match="Install the newer version"):
        asyncio.run(database.migrate(MIGRATIONS))

"""The registry keeps a job's inputs for as long as the job exists, and for no job that never came to be."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psutil
import pytest
from pydantic import SecretStr

from tests.database import locked, query
from tests.harness import eventually
from trainshed_deploy.stack.home import Home
from trainshed_proto.errors import BadInputError, ConflictError
from trainshed_proto.jobs import new_job_id
from trainshed_scheduler.api.jobs import pins
from trainshed_shared.database import Database, now
from trainshed_shared.identity import Signer
from trainshed_shared.web.peer import Peer

pytestmark = pytest.mark.needs("one_node")

LONG_AGO = "t-20200101000000-bbbbb"


@pytest.fixture
def job_file(client, name, tmp_path):
    (tmp_path / "numbers.txt").write_text(name)
    client.datasets.upload(name, tmp_path)
    return {"command": "true", "datasets": {"a": name}}


@pytest.fixture
def holders(stack, name, job_file):
    """The ids under which the dataset is pinned."""
    statement = "SELECT job_id FROM pins JOIN dataset_versions ON upload = upload_id WHERE dataset = $1"
    return lambda: {job_id for (job_id,) in query(stack, "registry", statement, name)}


def reconcile(stack, at):
    """As another replica of the scheduler would, at that time."""
    config = Home(stack.home).load()

    async def run():
        database = Database(SecretStr(config.database_url("scheduler")), "scheduler")
        registry = Peer("registry", config.url("registry"), Signer(SecretStr(config.signing_key)))
        async with registry.http:
            await pins.reconcile(database, registry, at)
        await database.engine.dispose()

    asyncio.run(run())


def test_a_crash_between_pinning_and_storing_leaks_no_pin(stack, client, http, job_file, holders):
    stored = client.jobs.wait(client.jobs.submit(job_file).id, timeout=60).id
    copying = "INSERT INTO pins (job_id, upload) SELECT $1, upload FROM pins WHERE job_id = $2"
    query(stack, "registry", copying, LONG_AGO, stored)
    scheduler = stack.process("scheduler")
    with ThreadPoolExecutor() as pool, locked(stack, "scheduler", "timeline") as is_awaited:
        answer = pool.submit(http.post, "/jobs", json=job_file)
        eventually(lambda: len(holders()) == 3 and is_awaited())
        [crashed] = holders() - {stored, LONG_AGO}
        scheduler.kill()
        assert answer.result().status_code == 503

    def is_back():
        try:
            return stack.process("scheduler") != scheduler and stack.is_ready()
        except psutil.NoSuchProcess:
            return False

    eventually(is_back, timeout=120)
    eventually(lambda: holders() == {stored, crashed})  # the new scheduler has released the old pin by itself
    assert http.get(f"/jobs/{crashed}").status_code == 404
    reconcile(stack, now() + timedelta(days=2))
    assert holders() == {stored}


def test_a_submission_that_is_under_way_keeps_its_pins(stack, client, job_file, holders):
    with ThreadPoolExecutor() as pool:
        with locked(stack, "scheduler", "timeline") as is_awaited:
            submitted = pool.submit(client.jobs.submit, job_file)
            eventually(lambda: holders() and is_awaited())
            reconcile(stack, now() + timedelta(hours=12))  # as long as one may take
        assert holders() == {submitted.result().id}


def test_a_submission_that_may_have_lost_its_pins_is_not_stored():
    pins.check_still_pinned(new_job_id())
    with pytest.raises(ConflictError, match="Submit it again"):
        pins.check_still_pinned(f"t-{now() - timedelta(hours=13):%Y%m%d%H%M%S}-bbbbb")


def test_a_dry_run_and_a_refused_sweep_leave_no_pins(client, http, job_file, holders):
    http.post("/jobs/dry-run", json=job_file).raise_for_status()
    with pytest.raises(BadInputError, match="environment"):
        client.sweeps.submit(job_file | {"environment": "no-such-one"}, env={"N": [1, 2]})
    assert holders() == set()


def test_each_job_of_a_sweep_holds_the_inputs(client, name, job_file, holders):
    jobs = client.sweeps.submit(job_file, env={"N": [1, 2]}).jobs
    assert [job.spec["datasets"] for job in jobs] == [{"a": f"{name}@1"}] * 2
    assert holders() == {job.id for job in jobs}

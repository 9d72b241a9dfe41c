"""What is emitted, who hears of it, the stream, and the credential for trusted services."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from itertools import islice

import nats
import pytest
from pydantic import SecretStr
from sqlalchemy import delete

import trainshed
from tests.database import query
from tests.events import check_against_catalogue, first_event
from tests.harness import REPOSITORY, eventually
from trainshed_deploy.stack.home import Home
from trainshed_gateway.events import history
from trainshed_gateway.tables import EventRow
from trainshed_shared.database import Database

pytestmark = pytest.mark.needs("one_node")


def settled(client, name):
    """An event behind all that the scheduler has emitted so far, once the gateway has it."""
    client.queues.create(name, {})
    client.queues.delete(name)
    return eventually(lambda: list(client.events.list(types=["queue.deleted"], queues=[name])))[-1]


@contextlib.contextmanager
def stream(http, last_id=None, **filters):
    """The messages of a stream, each as a mapping of its fields."""

    def messages(lines):
        while fields := dict(line.split(": ", 1) for line in iter(lambda: next(lines), "")):
            yield fields

    with http.stream("GET", "/events/stream", params=filters, headers={"Last-Event-ID": last_id or ""}) as response:
        assert response.headers["content-type"].startswith("text/event-stream"), response.read()
        yield messages(response.iter_lines())


def test_a_retried_job_its_queue_and_a_node_tell_their_story(stack, client, jobs, new_queue, name):
    queue = new_queue(paused=True)
    start = eventually(lambda: list(client.events.list(queues=[queue])))[0]
    retry = {"max": 1, "interval": "0s"}
    job = jobs.submit('test "$TRAINSHED_ATTEMPT" = 2', queue=queue, retry=retry, name="twice")
    for change in (client.nodes.cordon, client.nodes.cordon, client.nodes.uncordon):
        change("a")
    client.queues.update(queue, {"paused": False, "description": "new"})
    client.jobs.delete(jobs.wait(job).id)
    client.queues.update(queue, {"paused": True})
    settled(client, name)

    events = list(client.events.list(after=start.id))
    assert [event.name for event in events if event.subject == job.id] == [
        *("job.queued", "attempt.placed", "job.starting", "attempt.started", "job.running", "attempt.failed"),
        *("job.retrying", "job.queued", "attempt.placed", "job.starting", "attempt.started", "job.running"),
        *("attempt.succeeded", "job.succeeded", "job.deleted"),
    ]
    [failed] = client.events.list(types=["attempt.failed"], jobs=[job.id], projects=["default"], queues=[queue])
    assert (failed.data["nodes"], failed.data["exit_code"]) == (["a"], 1)
    assert failed.headline == f"Attempt 1 of job twice ({job.id}) failed."
    assert [(event.name, event.data["changed"]) for event in [start, *events] if event.subject == queue] == [
        ("queue.created", []),
        ("queue.changed", ["description"]),
        ("queue.resumed", []),
        ("queue.paused", []),
    ]
    cordons = client.events.list(types=["node.cordoned", "node.uncordoned"], after=start.id)
    assert [(event.data["cordoned"], event.data["user"]) for event in cordons] == [(True, "admin"), (False, "admin")]
    assert not list(client.events.list(jobs=[job.id], projects=["another"]))

    everything = list(client.events.list())  # with what the tests before this one have caused
    assert [event.name for event in everything if event.subject == "a"][:2] == ["node.added", "node.ready"]
    for event in everything:
        check_against_catalogue(event)
    followed = stack.cli(
        "event", "follow", "--job", job.id, "--type", "job.*", "--after", "earliest", "--count", 1, "--json"
    )
    assert json.loads(followed.stdout)["type"] == "trainshed.events.job.queued"


def test_an_event_masks_a_credential_in_a_reason_that_was_stored_unmasked(stack, client, jobs):
    token = "hf_" + "aB3x" * 9
    job = jobs.run("exit 1", env={"HF_TOKEN": token}, plain_env=["HF_TOKEN"])
    as_released = "UPDATE jobs SET spec = (spec::jsonb - 'plain_env')::json, reason = $2 WHERE id = $1"
    query(stack, "scheduler", as_released, job.id, f"Its last lines: {token}")
    client.jobs.delete(job.id)
    assert first_event(stack, "job.deleted", job.id)["reason"] == "Its last lines: ********"


def test_a_preempted_attempt_is_told_from_a_stopped_one(stack, client, jobs, new_queue):
    poor, rich, gpus = new_queue(quota={"gpu": 0}), new_queue(quota={"gpu": 2}), {"gpu": 2}
    victim = jobs.submit("echo ready; sleep 600", queue=poor, resources=gpus, preemptible=True)
    jobs.await_line(victim, "ready")
    urgent = jobs.submit("sleep 600", queue=rich, resources=gpus)
    assert first_event(stack, "attempt.preempted", victim.id)["reason_code"] == "preempted"
    first_event(stack, "attempt.started", urgent.id)
    for job in (victim, urgent):
        client.jobs.stop(job.id)
    assert first_event(stack, "attempt.stopped", urgent.id)["reason"] == "Stopped by admin."


def test_nobody_hears_of_what_they_may_not_see_even_once_it_is_deleted(stack, client, new_user, name, tmp_path):
    (owner, owners_key), (member, members_key), (viewer, viewers_key), (_, strangers_key) = (new_user() for _ in "1234")
    start = settled(client, f"{name}-start").id
    client.queues.create(name, {"members": [owner, member], "paused": True})
    (tmp_path / "data").mkdir()
    (tmp_path / "data/x").write_text(name)
    (tmp_path / "model.yaml").write_text(f"name: {name}\nweights: data\nvisibility: private\n")

    def heard(key):
        with stack.client(key) as user:
            events = list(user.events.list(after=start, types=["job.*", "queue.*", "dataset.*", "model.*"]))
            assert [event.id for event in islice(user.events.follow(after=start), len(events))] == [
                each.id for each in events
            ]
        return {event.data["name"] if event.name.startswith("job.") else event.name for event in events}

    with stack.client(owners_key) as user:
        visibilities = {"private": "private", "named": {"users": [viewer]}, "queue": "queue", "everyone": "everyone"}
        made = [
            user.jobs.submit({"command": "true", "queue": name, "name": key, "visibility": each})
            for key, each in visibilities.items()
        ]
        user.datasets.upload(name, tmp_path / "data", visibility={"users": [viewer]})
        user.models.register(tmp_path / "model.yaml")
        eventually(lambda: len(list(client.events.list(after=start))) == 7)
        assert [heard(key) for key in (owners_key, members_key, viewers_key, strangers_key)] == [
            {*visibilities, "queue.created", "dataset.uploaded", "model.published"},
            {"queue", "everyone", "queue.created"},
            {"named", "everyone", "dataset.uploaded"},
            {"everyone"},
        ]
        for job in made:
            user.jobs.stop(job.id)
            user.jobs.delete(job.id)
        user.datasets.delete(name, all_versions=True)
        user.models.delete(name, all_versions=True)
    client.queues.delete(name)

    # The names are taken again, by things that are open to all. That opens nothing of their earlier bearers.
    client.queues.create(name, {})
    client.datasets.upload(name, tmp_path / "data", visibility="everyone")
    eventually(lambda: len(list(client.events.list(after=start))) == 20)
    assert [
        heard(key) - {"queue.created", "dataset.uploaded"}
        for key in (owners_key, members_key, viewers_key, strangers_key)
    ] == [
        {*visibilities, "queue.deleted", "dataset.deleted", "model.published", "model.deleted"},
        {"queue", "everyone", "queue.deleted"},
        {"named", "everyone", "dataset.deleted"},
        {"everyone"},
    ]
    with stack.client(strangers_key) as stranger:
        assert len(list(stranger.events.list(after=start, types=["queue.created"]))) == 1
        assert [event.data["version"] for event in stranger.events.list(after=start, types=["dataset.*"])] == [2]


def test_a_stream_resumes_with_nothing_missed_or_says_that_it_cannot(stack, client, http, new_queue, name):
    queue = new_queue()
    settled(client, name)
    with stream(http, queue=queue) as messages:
        opening = next(messages)
    client.queues.update(queue, {"paused": True})  # before the stream had sent any event

    with stream(http, opening["id"], queue=queue, after="earliest") as messages:
        next(messages)
        paused = next(messages)
        client.queues.update(queue, {"paused": False})
        resumed = next(messages)
    assert [json.loads(each["data"])["type"].rpartition(".")[2] for each in (paused, resumed)] == ["paused", "resumed"]
    assert paused["id"] == json.loads(paused["data"])["id"]
    with stream(http, paused["id"], queue=queue) as messages:
        assert list(islice(messages, 2))[1] == resumed

    async def prune():
        database = Database(SecretStr(Home(stack.home).load().database_url("gateway")), "gateway")
        async with database.transaction() as session:
            old = await history.prunable(session, datetime.now(UTC))
            count = (await session.execute(delete(EventRow).where(old))).rowcount
        await database.engine.dispose()
        return count

    newest = settled(client, f"{name}-newest")
    assert asyncio.run(prune()) > 0
    refusal = http.get("/events/stream", headers={"Last-Event-ID": opening["id"]})
    assert (refusal.status_code, refusal.json()["code"]) == (410, "event_not_kept")
    with pytest.raises(trainshed.GoneError, match="no longer kept"):
        next(client.events.follow(after=opening["id"]))
    assert list(client.events.list(after=newest.id, queues=[queue])) == []
    with pytest.raises(trainshed.BadInputError, match=r"Did you mean `job\.failed`"):
        next(client.events.follow(types=["job.faild"]))


def test_the_example_consumer_reads_with_a_credential_that_can_do_nothing_else(
    stack, client, jobs, new_queue, new_user, name
):
    url, queue = client.events.credential().url, new_queue(paused=True)
    with stack.client(new_user()[1]) as member, pytest.raises(trainshed.ForbiddenError):
        member.events.credential()

    job = client.jobs.stop(jobs.submit("true", queue=queue, visibility="private").id)
    command = [sys.executable, REPOSITORY / "examples/events/consumer.py", name]
    with subprocess.Popen(command, env=os.environ | {"NATS_URL": url}, stdout=subprocess.PIPE, text=True) as consumer:
        try:
            assert f"{job.id} admin stopped\n" in consumer.stdout  # it reads on until that line comes
        finally:
            consumer.terminate()

    async def overreach():
        refusals = asyncio.Queue()
        async with await nats.connect(url, error_cb=refusals.put) as reader:
            await reader.subscribe(">")
            await reader.subscribe("trainshed.private.>")
            await reader.publish("trainshed.events.job.deleted", b"{}")
            for action in ("PURGE", "DELETE", "UPDATE", "MSG.DELETE"):
                await reader.publish(f"$JS.API.STREAM.{action}.TRAINSHED_EVENTS")
            consumers = await reader.jetstream().consumers_info("TRAINSHED_EVENTS")
            return [each.name for each in consumers], [str(refusals.get_nowait()) for _ in range(refusals.qsize())]

    consumers, refusals = asyncio.run(overreach())
    assert consumers == [name]  # and none of the services' own
    assert ["permissions violation" in each for each in refusals] == [True] * 7

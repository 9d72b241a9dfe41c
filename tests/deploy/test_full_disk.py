"""One stack whose home is on a small disk, which fills in every way."""

import asyncio
import os

import nats
import psutil
import pytest

import trainshed
from tests.disks import MIB, SmallDisk
from tests.harness import Stack, eventually
from trainshed_deploy.stack.home import Home
from trainshed_shared.bus import EVENTS_PREFIX

PATIENCE = 120


@pytest.fixture(scope="module")
def small_stack(programs, tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("small"))
    if not (disk := SmallDisk.mount(stack.home, 640)):
        pytest.skip("This user cannot mount a file system.")
    try:
        yield stack.up("--node", "name=a,cpu=1,memory=4Gi"), disk
    finally:
        stack.down()
        disk.unmount()


@pytest.fixture
def stack(small_stack):
    return small_stack[0]


@pytest.fixture
def disk(small_stack):
    yield small_stack[1]
    small_stack[1].free()


@pytest.fixture
def client(stack):
    with stack.client() as client:
        yield client


def random_file(path, mebibytes):
    path.write_bytes(os.urandom(mebibytes * MIB))
    return path


def kill_and_await_successor(stack, name, meanwhile=lambda: None):
    (victim := stack.process(name)).kill()
    eventually(lambda: not victim.is_running())
    meanwhile()
    eventually(lambda: psutil.pid_exists(pid := successor_of(stack, name)) and pid != victim.pid, PATIENCE)


def successor_of(stack, name):
    try:
        return stack.process(name).pid
    except psutil.NoSuchProcess as gone:
        return gone.pid


async def publish_an_event(stack):
    """One that is too large for the last block of NATS's file."""
    async with await nats.connect(Home(stack.home).load().nats_url) as connection:
        await connection.jetstream().publish(f"{EVENTS_PREFIX}.test", bytes(20_000), timeout=1)


def run(client, command, **keys):
    return client.jobs.wait(client.jobs.submit({"command": command, **keys}).id, timeout=PATIENCE)


def test_up_and_deleting_work_on_a_full_disk(stack, disk, client, tmp_path):
    client.datasets.upload("pictures", random_file(tmp_path / "pictures", 50))
    job = run(client, "head -c 50M /dev/urandom > $TRAINSHED_OUTPUT_DIR/weights.bin")
    client.jobs.publish(job.id, "net")
    stack.cli("down")
    disk.fill()

    stack.up()
    kill_and_await_successor(stack, "postgres")
    with pytest.raises(trainshed.TrainshedError, match="The store is full") as refusal:
        client.datasets.upload("more", random_file(tmp_path / "more", 40))
    assert refusal.value.code == "store_full"

    def room():
        return disk.free_bytes + (stack.home / "reserve").stat().st_size

    for delete in (
        lambda: client.jobs.delete(job.id),
        lambda: client.datasets.delete("pictures@1"),
        lambda: client.models.delete("net@1"),
    ):
        before = room()
        delete()
        eventually(lambda before=before: room() > before + 45 * MIB, 30)


def test_an_upload_that_does_not_fit_is_refused_and_leaves_nothing(disk, client, tmp_path):
    eventually(lambda: disk.free_bytes > 300 * MIB)
    disk.fill(leaving=200 * MIB)
    with pytest.raises(trainshed.TrainshedError, match="The store is full"):
        client.datasets.upload("large", random_file(tmp_path / "large", 150))
    assert disk.free_bytes > 100 * MIB
    eventually(lambda: disk.free_bytes > 190 * MIB)


def test_the_stack_outlives_its_reserve_and_comes_back_with_room(stack, disk, client, tmp_path):
    eventually(lambda: client.nodes.get("a").ready)
    client.datasets.upload("d", random_file(tmp_path / "d", 20))
    pinning = run(client, "true", datasets={"data": "d@1"})
    client.datasets.delete("d@1")
    job = client.jobs.submit({"command": "echo began; sleep 600"})
    eventually(lambda: client.jobs.get(job.id).state == "running")
    supervisor, hung = stack.process("supervisor"), stack.process("nats")
    disk.use_up_the_reserve()
    with pytest.raises(nats.errors.Error):
        asyncio.run(publish_an_event(stack))
    eventually(lambda: not hung.is_running(), PATIENCE)
    stack.process("postgres").kill()
    kill_and_await_successor(stack, "viz", meanwhile=disk.free)

    assert supervisor.is_running()
    eventually(stack.is_ready, PATIENCE)
    assert client.jobs.get(job.id).state == "running"
    client.jobs.stop(job.id)
    assert client.jobs.wait(job.id, timeout=PATIENCE).state == "stopped"
    stored = sum(file.stat().st_size for file in (stack.home / "minio/trainshed/registry").rglob("part.*"))
    assert stored >= 20 * MIB
    client.jobs.delete(pinning.id)  # the registry hears of it through NATS
    eventually(lambda: not any((stack.home / "minio/trainshed/registry").rglob("part.*")), PATIENCE)

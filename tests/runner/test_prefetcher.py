"""Fetching beforehand gives way to the jobs that run."""

import os
import queue
import shutil
import threading
import time
from types import SimpleNamespace

import pytest

from trainshed_proto.files import Artifact
from trainshed_proto.inputs import JobInputs
from trainshed_proto.launch import Allocation, Launch, ReplicaId
from trainshed_proto.spec import JobSpec
from trainshed_runner import inputs, prefetch
from trainshed_runner.core.cache import Cache
from trainshed_runner.core.cached_inputs import CachedInputs
from trainshed_runner.core.environments.build_steps import run_to_end
from trainshed_runner.core.host import Host
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.core.staging import Staging
from trainshed_runner.owner.cgroups import Cgroup
from trainshed_runner.owner.invocation import Invocation


def launch_of(job_id, size=1, disk=0):
    data = Artifact(manifest=job_id, digest=job_id, files=1, size=size)
    return Launch(
        replica=ReplicaId(job_id=job_id, attempt=0),
        owner="ann",
        spec=JobSpec(command="true", datasets={"train": "data"}),
        inputs=JobInputs(datasets={"train": data}),
        allocation=Allocation(cpu=1, memory=2**30, disk=disk),
    )


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Its downloads go on until `finish` is set, and tell in `news` when they begin and end."""
    node = SimpleNamespace(name="a", folder=tmp_path, host=Host(None), store=None, cached_inputs=CachedInputs())
    node.cache, node.running, node.compiler = Cache(tmp_path / "cache", 10**6), [], None
    node.news, node.finish = queue.Queue(), threading.Event()

    def download(staging, store, channel, artifact, folder):
        node.news.put(f"{artifact.digest} began")
        try:
            while not node.finish.is_set():
                staging.checkpoint()
                time.sleep(0.01)
        except Exception:
            node.news.put(f"{artifact.digest} given up")
            raise
        node.news.put(f"{artifact.digest} done")

    monkeypatch.setattr(inputs, "_write_dataset", download)
    monkeypatch.setattr(prefetch, "_HANDOVER_SECONDS", 0)
    node.expect, node.hears = prefetch.Prefetcher(node, lambda: node.running).expect, lambda: node.news.get(timeout=60)
    return node


def test_data_that_would_not_fit_the_cache_is_left_to_its_job(node):
    node.finish.set()
    node.expect([launch_of("large", size=10**7), launch_of("small")])
    assert [node.hears(), node.hears()] == ["small began", "small done"]
    assert set(node.cached_inputs.still_in(node.cache)).isdisjoint(launch_of("large").inputs.fingerprints())


def test_it_never_takes_the_disk_that_a_running_job_asked_for(node, tmp_path):
    node.expect([launch_of("next")])
    assert node.hears() == "next began"
    node.running = [launch_of("running", disk=shutil.disk_usage(tmp_path).total)]
    assert node.hears() == "next given up"


def test_a_download_ends_when_its_job_is_no_longer_expected_unless_it_has_arrived(node):
    node.expect([launch_of("stopped")])
    assert node.hears() == "stopped began"
    node.expect([launch_of("placed")])
    assert [node.hears(), node.hears()] == ["stopped given up", "placed began"]
    node.running = [launch_of("placed")]
    node.expect([])
    with pytest.raises(queue.Empty):
        node.news.get(timeout=0.5)
    node.finish.set()
    assert node.hears() == "placed done"


def test_a_build_has_a_low_cpu_weight_until_its_job_arrives(node, tmp_path):
    if not (parent := Cgroup.find_parent()):
        pytest.skip("This user cannot make cgroups.")
    folders, arrived = ReplicaFolders(tmp_path, launch_of("next"), node.host), tmp_path / "arrived"
    folders.setup.cgroup = group = parent.child(f"weights-{os.getpid()}")
    staging = Staging(folders, node.cache, None, print, print, lambda: None, gives_way=lambda: not arrived.exists())
    until = f"until_weight() {{ until grep -sqxE $1 {group.cpu}/cpu.{{weight,shares}}; do sleep 0.05; done; }}"
    script = f"{until}; until_weight '25|256'; touch {arrived}; until_weight '100|1024'; echo usual"
    assert run_to_end(staging, Invocation(["bash", "-c", script], env=os.environ), quiet=True) == "usual\n"

"""A node with no server: real replicas, owners and sandboxes, and a store in memory."""

import itertools
import math
import re
import shutil
from pathlib import Path

from tests.harness import eventually
from trainshed_proto.errors import NotFoundError
from trainshed_proto.launch import Allocation, Launch, Phase, ReplicaId
from trainshed_proto.limits import GIB
from trainshed_proto.points import RECORD, PointsRecord
from trainshed_proto.spec import JobSpec
from trainshed_proto.unix_identities import UnixIdentity
from trainshed_runner.core.cache import Cache
from trainshed_runner.core.owners import REPLICAS_FOLDER
from trainshed_runner.replica import NodeServices, Replica
from trainshed_shared.store import BlobStore, Listed

SCRIPTS = Path(__file__).with_name("scripts")


class MemoryStore(BlobStore):
    def __init__(self):
        self.objects, self._disk = {}, None

    def put(self, key, data, sha256=None):
        self.objects[key] = bytes(data)

    def get(self, key, offset=0, length=0):
        if key not in self.objects:
            raise NotFoundError(key)
        return self.objects[key][offset : offset + length if length else None]

    def listing(self, prefix):
        return [Listed(key, len(data), "") for key, data in sorted(self.objects.items()) if key.startswith(prefix)]

    def delete(self, keys):
        for key in list(keys):
            self.objects.pop(key, None)


class Node:
    def __init__(self, folder, host):
        self.services = NodeServices(
            name="here",
            address="127.0.0.1",
            folder=folder,
            host=host,
            store=MemoryStore(),
            cache=Cache(folder / "cache", 10 * GIB),
            lease_until=lambda: math.inf,
            on_change=lambda _: None,
        )
        self._jobs, self._numbers = [], itertools.count()

    def start(self, command, *, gpus=(0,), share=1, **keys):
        """The test scripts are its code."""
        launch = Launch(
            replica=ReplicaId(job_id=f"t-{next(self._numbers)}", attempt=1),
            owner="someone",
            identity=UnixIdentity(uid=2_100_000_001, gid=2_100_000_001),
            spec=JobSpec(command=command, **keys),
            allocation=Allocation(cpu=8, memory=16 * GIB, gpus=list(gpus), share=share),
            network="private" if self.services.host.has_pods else "host",
        )
        folder = self.services.folder / REPLICAS_FOLDER / launch.replica.key
        shutil.copytree(SCRIPTS, folder / "code")
        self._jobs.append(job := Job(Replica.begin(launch, self.services, start=True), folder))
        return job

    def run(self, command, **keys):
        return self.start(command, **keys).finish()

    def end_jobs(self):
        while self._jobs:
            (job := self._jobs.pop()).replica.kill()
            job.wait()
            job.replica.discard()


class Job:
    def __init__(self, replica, folder):
        self.replica, self.folder = replica, folder

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def await_line(self, text):
        eventually(lambda: text in self.log or self.replica.report.outcome, timeout=240)
        assert text in self.log, (self.replica.report.outcome, self.log)

    def order(self, number):
        """Odd orders suspend it, and even ones let it go on."""
        self.replica.suspender.obey(number)
        eventually(lambda: (done := self.replica.report.suspension).order == number or done.failure, timeout=120)
        return self.replica.report.suspension

    def let_go(self):
        """For a script that waits for /cache/go."""
        (self.folder / "cache/go").touch()

    def wait(self):
        eventually(lambda: self.replica.report.phase == Phase.DONE, timeout=280)
        return self.replica.report.outcome

    def finish(self):
        assert (outcome := self.wait()).reason_code is None, (outcome, self.log)
        return self

    def curve(self, name):
        """As sampled so far."""
        lines = (self.folder / "points").read_bytes().split(b"\n")[:-1]
        records = (RECORD.validate_json(line) for line in lines if line)
        return [
            value for each in records if isinstance(each, PointsRecord) and each.name == name for value in each.values
        ]


def results_in(text):
    return dict(re.findall(r"\b(\w+)=(\S+)", text))

"""Fills the node's cache for the waiting jobs that it expects, and gives way to the jobs that run.

It is only a head start. Whatever it leaves undone or fails at, the job does again, and reports, when it is placed.
"""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import psutil

from trainshed_proto.errors import TrainshedError, UnavailableError
from trainshed_proto.launch import Launch
from trainshed_runner.core.side_work import side_folders
from trainshed_runner.core.staging import Staging
from trainshed_runner.inputs import prefetch_steps
from trainshed_runner.replica import NodeServices

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.1
_HANDOVER_SECONDS = 5  # a job that is placed leaves the forecast a moment before it arrives
_BUSY_PERCENT, _REST_FACTOR = 85, 4  # on a busy machine a download takes a fifth of a core


class _GivenUpError(Exception):
    pass


class Prefetcher:
    def __init__(self, node: NodeServices, running: Callable[[], Sequence[Launch]]) -> None:
        """`running` gives the launches of the replicas that the node holds. Any thread may call it."""
        self._node, self._running, self._folder = node, running, node.folder / "prefetch"
        self._expected: dict[str, Launch] = {}
        self._tried: set[str] = set()
        self._changed = threading.Event()
        threading.Thread(target=self._work, name="prefetch", daemon=True).start()

    def expect(self, launches: Sequence[Launch]) -> None:
        """These replace the jobs that were expected before."""
        self._expected = {launch.replica.job_id: launch for launch in launches}
        self._changed.set()

    def _work(self) -> None:
        while self._changed.wait():
            self._changed.clear()
            self._tried.intersection_update(self._expected)
            with contextlib.suppress(UnavailableError):  # the bridge repeats its list
                while launch := next((each for job, each in self._expected.items() if job not in self._tried), None):
                    self._try(launch)
                    self._tried.add(launch.replica.job_id)

    def _try(self, launch: Launch) -> None:
        try:
            self._fetch(launch)
        except UnavailableError:
            raise
        except (_GivenUpError, TrainshedError) as error:
            # Its text may quote the job's secrets.
            log.info(
                "The inputs of %s were not all fetched beforehand (%s).", launch.replica.job_id, type(error).__name__
            )
        except Exception:
            log.exception("Could not fetch the inputs of %s beforehand.", launch.replica.job_id)

    def _fetch(self, launch: Launch) -> None:
        node, job_id = self._node, launch.replica.job_id
        memory = min(launch.allocation.memory, psutil.virtual_memory().available // 2)
        launch.allocation = launch.allocation.model_copy(update={"memory": memory})
        room = min(node.cache.spare_bytes, self._free_bytes())
        if sum(artifact.size for artifact in launch.inputs.artifacts) > room:  # the rest may still fit
            launch.inputs = launch.inputs.model_copy(update={"datasets": {}, "pretrained": []})
        if launch.checkpoint and sum(each.size for each in (launch.checkpoint, *launch.inputs.artifacts)) > room:
            launch.checkpoint = None
        with contextlib.ExitStack() as held:  # no longer, so that a job that needs the room can have it
            folders = held.enter_context(side_folders(self._folder, launch, node.host))
            staging = Staging(folders, node.cache, held, _ignore, _ignore, self._checkpoint_for(job_id))
            staging = replace(staging, gives_way=lambda: not self._has_arrived(job_id), compiler=node.compiler)
            for step in prefetch_steps(staging, node.store, room):
                if self._has_arrived(job_id):  # it does the rest itself, with its own CPUs and its log
                    return
                step()
            resumes_from = [launch.checkpoint.digest] if launch.checkpoint else []
            node.cached_inputs.note([*launch.inputs.fingerprints(), *resumes_from], staging.keys)

    def _checkpoint_for(self, job_id: str) -> Callable[[], None]:
        looked_at, wanted_at, cpu_before = -math.inf, time.monotonic(), time.process_time()
        looking = threading.Lock()  # a download's threads all rest together

        def checkpoint() -> None:
            nonlocal looked_at, wanted_at, cpu_before
            with looking:
                if (now := time.monotonic()) < looked_at + _LOOK_SECONDS:
                    return
                if self._has_arrived(job_id):
                    wanted_at = now
                else:
                    wanted_at = now if job_id in self._expected else wanted_at
                    if now > wanted_at + _HANDOVER_SECONDS or self._free_bytes() < 0 or self._node.cache.lacks_inodes:
                        raise _GivenUpError
                    if psutil.cpu_percent() > _BUSY_PERCENT:
                        time.sleep(_REST_FACTOR * min(time.process_time() - cpu_before, _LOOK_SECONDS))
                looked_at, cpu_before = time.monotonic(), time.process_time()

        return checkpoint

    def _has_arrived(self, job_id: str) -> bool:
        return any(launch.replica.job_id == job_id for launch in self._running())

    def _free_bytes(self) -> int:
        """On the disk, beside its reserve and all that the running jobs asked for."""
        return -self._node.cache.lacking_bytes - sum(launch.allocation.disk for launch in self._running())


def _ignore(_: str) -> None:
    pass

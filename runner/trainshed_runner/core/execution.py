"""Runs a staged replica in this process, for what need not outlive it: a local job, or a sandbox of our own."""

import contextlib
import threading
from collections.abc import Callable, Sequence

import psutil

from trainshed_proto.launch import Outcome
from trainshed_runner.core.aftermath import conclude
from trainshed_runner.core.failures import LogTail
from trainshed_runner.core.invocations import invocation_of
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.owner.execution import Orders, started
from trainshed_shared.pods.pod import membership_of

# Something that goes on beside the job's processes, for as long as they live. It is given the outermost.
Companion = Callable[[psutil.Process], contextlib.AbstractContextManager[object]]


def execute(
    replica_folders: ReplicaFolders,
    write: Callable[[str], object],
    stop: threading.Event,
    companions: Sequence[Companion] = (),
) -> Outcome:
    """Blocks. The sandbox dies with the calling thread."""
    tail = LogTail()

    def pass_on(text: str) -> None:
        write(text)
        tail.feed(text)

    with contextlib.ExitStack() as stack:
        stack.callback(replica_folders.setup.clear_away)
        pod = stack.enter_context(membership_of(replica_folders.pod()))
        with invocation_of(replica_folders, pod) as invocation:
            execution = stack.enter_context(started(invocation, replica_folders.limits))
        for companion in companions:
            stack.enter_context(companion(execution.process))
        ending = execution.watch(replica_folders.secrets, pass_on, lambda: Orders("stopped" if stop.is_set() else None))
    return conclude(replica_folders, ending, tail)

"""Which rank is named at a hang."""

from trainshed_proto.watches import Frame, ProcessStacks, ThreadStack
from trainshed_scheduler.bridge.stack_comparison import compare

TORCH = "/env/lib/python3.11/site-packages/torch"
WAITING = ["<module> /code/train.py 9", f"all_reduce {TORCH}/distributed/distributed_c10d.py 5"]
READING = ["<module> /code/train.py 7", "load /code/data.py 3"]
SLEEPING = ["<module> /code/train.py 8"]
LOADER = [
    *SLEEPING,
    "run /usr/lib/python3.11/multiprocessing/process.py 1",
    f"loop {TORCH}/utils/data/_utils/worker.py 2",
]


def process(replica, rank, calls):
    frames = [Frame(function=function, file=file, line=line) for function, file, line in map(str.split, calls)]
    return ProcessStacks(replica=replica, pid=5, rank=rank, threads=[ThreadStack(name="MainThread", frames=frames)])


def ranks(*stacks):
    return [process(f"worker-{rank}", rank, calls) for rank, calls in enumerate(stacks)]


def test_of_two_the_one_outside_the_collective_differs():
    assert compare(ranks(READING, WAITING))[1] == (
        "Rank 0 (worker-0) differs: at load (/code/data.py:3). "
        "The other is at <module> (/code/train.py:9), in all_reduce."
    )


def test_of_many_the_few_differ():
    odd, summary = compare(ranks(SLEEPING, WAITING, SLEEPING, READING, SLEEPING))
    assert [each.rank for each in odd] == [1, 3]
    assert summary.startswith("Rank 1 (worker-1), rank 3 (worker-3) differ: rank 1 (worker-1) at <module>")


def test_launchers_loaders_and_other_roles_are_not_ranks():
    launchers = [process(f"worker-{n}", None, [f"<module> /env/bin/torchrun {n}"]) for n in range(4)]
    loaders, servers = [process("worker-0", 0, LOADER)] * 8, [process(f"ps-{n}", None, READING) for n in range(5)]
    everyone = [*launchers, *loaders, *servers, *ranks(SLEEPING, SLEEPING)]
    assert compare(everyone) == ([], "Every rank is at <module> (/code/train.py:8).")


def test_nobody_is_named_without_grounds():
    odd, summary = compare(ranks(READING, SLEEPING))
    assert (odd, "/code/data.py:3" in summary, "/code/train.py:8" in summary) == ([], True, True)
    unread = ProcessStacks(replica="worker-0", pid=2, rank=None, threads=[], error="Permission denied")
    assert compare([unread]) == ([], "No stack could be read: Permission denied")
    assert compare([]) == ([], "No Python runs.")

"""Explanations of common failures."""

import pytest

from trainshed_runner.core.failures import LogTail

TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 1, in <module>\n'
NO_MEMORY = f"{TRACEBACK}torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
NO_MODULE = f"{TRACEBACK}ModuleNotFoundError: No module named 'timm.data'\n"
TIMED_OUT = "[rank1]:[E ProcessGroupNCCL.cpp:563] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL\n"
LAUNCHER = f"{TRACEBACK}torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n" + "  rank : 1\n" * 60


def explain(log):
    tail = LogTail()
    for line in ["step\n" * 30_000, *log.splitlines(keepends=True)]:
        tail.feed(line)
    return tail.explanation()


@pytest.mark.parametrize(
    ("log", "start"),
    [
        (NO_MEMORY, "CUDA ran out"),
        (NO_MEMORY + TIMED_OUT + "[rank1]: RuntimeError: Connection closed by peer\n" + LAUNCHER, "CUDA ran out"),
        (NO_MODULE, "The Python module `timm.data`"),
        (f"{NO_MODULE}\nDuring handling of the above exception, ...\n{TRACEBACK}ImportError: x\n", "The Python module"),
        ("/opt/bin/python3.11: No module named train\n", "The Python module `train`"),
        (TIMED_OUT + LAUNCHER, "A collective timed out"),
        ("[rank0]: RuntimeError: [gloo] Timed out waiting 2000ms for recv operation to complete\n", "A collective"),
        ("cp: error writing 'a': No space left on device\n", "A disk is full"),
        ("RuntimeError: unable to write to file </torch_1_2>: No space left on device (28)\n", "Shared memory"),
    ],
)
def test_common_failures(log, start):
    assert explain(log).startswith(start)


@pytest.mark.parametrize(
    "log",
    [
        "",
        f"{NO_MEMORY}Trying a smaller batch.\n{TRACEBACK}KeyError: 'loss'\n",
        "Warning: apex is not used. No module named 'apex'\n",
        NO_MEMORY + "step\n" * 300,
    ],
)
def test_trouble_that_the_script_survived_explains_nothing(log):
    assert explain(log) is None

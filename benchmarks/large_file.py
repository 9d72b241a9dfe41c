"""One large file up and down, beside the `minio` client on the same store."""

import filecmp
import os
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

from minio import Minio

from benchmarks import samples
from benchmarks.results import Result, seconds
from benchmarks.stacks import PLAIN_BUCKET, plain_store_client, running_stack
from tests.harness import Stack
from trainshed_proto.limits import MIB

GIGABYTES, ROUNDS = 2, 5
PEER = "The minio client"

Rates = tuple[float, float]  # up and down


def measure(folder: Path) -> Iterator[Result]:
    file, copy = folder / "weights.bin", folder / "copy/weights.bin"
    with running_stack(folder) as stack:
        store, peer, direct = plain_store_client(stack), [], []
        for _ in range(ROUNDS):  # by turns, as a disk's speed drifts
            samples.large_file(file, GIGABYTES)
            peer.append(_peers_rates(store, file, copy))
            direct.append(_our_rates(stack, file, copy, direct=True))
        relayed = [_our_rates(stack, samples.large_file(file, GIGABYTES), copy, direct=False)]
    for way, rounds, targets in (("", direct, (0.8, 0.7)), (" through the gateway", relayed, (0.25, 0.25))):
        for index, direction in enumerate(("up", "down")):
            ours, theirs = (statistics.median(rates[index] for rates in side) for side in (rounds, peer))
            yield Result(f"A {GIGABYTES} GB file {direction}{way}", ours, "MB/s", PEER, theirs, at_least=targets[index])


def _peers_rates(store: Minio, file: Path, copy: Path) -> Rates:
    up = _rate(lambda: store.fput_object(PLAIN_BUCKET, "file", str(file), part_size=16 * MIB))
    down = _rate(lambda: store.fget_object(PLAIN_BUCKET, "file", str(copy)))
    store.remove_object(PLAIN_BUCKET, "file")
    copy.unlink()
    return up, down


def _our_rates(stack: Stack, file: Path, copy: Path, *, direct: bool) -> Rates:
    with mock.patch.dict(os.environ, TRAINSHED_DIRECT_TRANSFERS=str(int(direct))), stack.client() as client:
        up = _rate(lambda: client.datasets.upload("large", file))
        down = _rate(lambda: client.datasets.download("large", copy.parent))
    if not filecmp.cmp(file, copy, shallow=False):
        raise RuntimeError("The file came back changed.")
    copy.unlink()
    return up, down


def _rate(transfer: Callable[[], object]) -> float:
    """Until it is on the disk."""
    os.sync()
    return 1000 * GIGABYTES / (seconds(transfer) + seconds(os.sync))

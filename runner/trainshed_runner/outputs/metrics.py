"""The numbers in a job's `metrics.json`."""

import json
import math
from collections.abc import Callable, Iterator

from trainshed_proto.files import Artifact
from trainshed_proto.limits import MIB
from trainshed_shared.artifacts.manifest import read_manifest
from trainshed_shared.artifacts.reader import fetch
from trainshed_shared.store import BlobStore

METRICS_FILE = "metrics.json"
_MOST_METRICS = 200


def read_metrics(store: BlobStore, output: Artifact, notice: Callable[[str], None]) -> dict[str, float | str]:
    """Raises ValueError if the file is there but of no use."""
    entry = next((entry for entry in read_manifest(store, output.manifest) if entry.path == METRICS_FILE), None)
    if entry is None or entry.type != "file":
        return {}
    if entry.size > MIB:
        raise ValueError("it is larger than 1 MiB")
    try:
        document = json.loads(b"".join(fetch(store, entry.chunks)), parse_int=float)
        if not isinstance(document, dict):
            raise ValueError('it is not a JSON object, like {"accuracy": 0.9}')
        numbers = list(_numbers(document, ""))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if dropped := [name for name, _ in numbers[_MOST_METRICS:]]:
        named = ", ".join(repr(name[:60]) for name in dropped[:5])
        more = f" and {len(dropped) - 5:,} more" if len(dropped) > 5 else ""
        notice(f"Only the first {_MOST_METRICS} numbers of {METRICS_FILE} become metrics, and not {named}{more}.")
    return dict(numbers[:_MOST_METRICS])


def _numbers(mapping: dict[str, object], prefix: str) -> Iterator[tuple[str, float | str]]:
    for key, value in mapping.items():
        name = prefix + "".join(filter(str.isprintable, key[:200]))
        if isinstance(value, dict):
            yield from _numbers(value, f"{name}/")
        elif isinstance(value, float):
            yield name, value if math.isfinite(value) else json.dumps(value)

"""Finds the rank whose stack differs from the rest. Pure."""

import re
from collections import defaultdict
from collections.abc import Sequence

from trainshed_proto.watches import Frame, ProcessStacks

_STARTER = re.compile(r"^<|/runpy\.py$|/multiprocessing/")
_INSTALLED = re.compile(r"^<|-packages/|/lib/python[\d.]+t?/|/bin/|/opt/trainshed/|^$")
_HELPER = re.compile(r"/utils/data/_utils/worker\.py$|/multiprocessing/(resource_tracker|pool)\.py$")
_COLLECTIVE = re.compile(
    r"(?i)distributed_c10d|horovod|barrier|all_?reduce|all_?gather|broadcast|reduce_scatter|backward"
)
_NAMED = 4


def compare(processes: Sequence[ProcessStacks]) -> tuple[list[ProcessStacks], str]:
    """Those that differ, and a sentence or two that say so."""
    ranks = _ranks([each for each in processes if each.threads and each.threads[0].frames])
    if not ranks:
        return [], next(
            (f"No stack could be read: {each.error}" for each in processes if each.error), "No Python runs."
        )
    places: defaultdict[str, list[ProcessStacks]] = defaultdict(list)
    for rank in ranks:
        places["\n".join(map(str, _frames(rank)))].append(rank)
    # In a tie, those that wait in a collective are the rest: they wait for the one that never came.
    usual, *others = sorted(places.values(), key=_weight, reverse=True)
    if not others:
        return [], f"{'It' if len(usual) == 1 else 'Every rank'} is at {_place(usual[0])}."
    if _weight(usual) == _weight(others[0]):
        return [], f"The ranks differ, and none stands out: {_whereabouts([usual, *others])}."
    odd = [rank for group in others for rank in group]
    verb, rest = "differs" if len(odd) == 1 else "differ", "The other is" if len(usual) == 1 else "The rest are"
    names, where = _names(odd), f"at {_place(odd[0])}" if len(others) == 1 else _whereabouts(others)
    return odd, f"{names[0].upper()}{names[1:]} {verb}: {where}. {rest} at {_place(usual[0])}."


def _ranks(processes: list[ProcessStacks]) -> list[ProcessStacks]:
    """The largest set that runs one script in one role. Launchers and data-loader workers are not ranks."""
    scripts: defaultdict[tuple[str, str, bool], list[ProcessStacks]] = defaultdict(list)
    for process in processes:
        files = [frame.file for frame in _frames(process)]
        if not any(map(_HELPER.search, files)):
            script = next((file for file in files if not _STARTER.search(file)), "")
            is_child = any(file.endswith("/multiprocessing/process.py") for file in files)
            scripts[process.replica.rpartition("-")[0], script, is_child].append(process)

    def likelihood(key: tuple[str, str, bool]) -> tuple[bool, ...]:
        role, script, _ = key
        waits = any(map(_is_in_a_collective, scripts[key]))
        return waits, not _INSTALLED.search(script), role == "worker"

    return scripts[max(scripts, key=lambda key: (likelihood(key), len(scripts[key])))] if scripts else []


def _frames(process: ProcessStacks) -> list[Frame]:
    return process.threads[0].frames


def _is_in_a_collective(process: ProcessStacks) -> bool:
    return any(_COLLECTIVE.search(f"{frame.function} {frame.file}") for frame in _frames(process)[-3:])


def _weight(group: list[ProcessStacks]) -> tuple[int, bool]:
    return len(group), _is_in_a_collective(group[0])


def _place(process: ProcessStacks) -> str:
    """The user's own innermost call, and the library's that it is in."""
    frames = _frames(process)
    own = next((frame for frame in reversed(frames) if not _INSTALLED.search(frame.file)), frames[-1])
    return str(own) if own is frames[-1] else f"{own}, in {frames[-1].function}"


def _names(group: list[ProcessStacks]) -> str:
    names = [
        f"replica {each.replica} (pid {each.pid})" if each.rank is None else f"rank {each.rank} ({each.replica})"
        for each in group[:_NAMED]
    ]
    return ", ".join(names) + (f" and {len(group) - _NAMED} more" if len(group) > _NAMED else "")


def _whereabouts(groups: list[list[ProcessStacks]]) -> str:
    return "; ".join(f"{_names(group)} at {_place(group[0])}" for group in groups[:_NAMED])

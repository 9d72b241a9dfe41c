"""Makes one artifact of the output folders of a gang, each of which began as the same restored artifact."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from trainshed_proto.checkpoints import APART
from trainshed_proto.paths import path_order
from trainshed_shared.artifacts.manifest import Entry


class Merged(NamedTuple):
    entries: list[Entry]
    kept_apart: list[str]


def merge(restored: Iterable[Entry], folders: Mapping[str, Iterable[Entry]]) -> Merged:
    """`folders` are by replica, first rank first. A restored file stays unless a replica wrote or deleted it."""
    before = {entry.path: entry for entry in restored}
    untouched, merged, apart = set(before), _Entries(), []
    for replica, entries in folders.items():
        as_before = set()
        for entry in entries:
            if (old := before.get(entry.path)) and _same(old, entry) and old.modified_ns == entry.modified_ns:
                as_before.add(entry.path)
                continue
            aside = _apart(entry, replica)
            # What an earlier attempt kept apart stays apart, or it would cover the first replica's file.
            if aside in before or not merged.add(entry):
                merged.add(replace(entry, path=aside))
                apart.append(entry.path)
        untouched &= as_before | {path for path, old in before.items() if _apart(old, replica) in before}
    for path in untouched:
        merged.add(before[path])
    return Merged(merged.entries(), list(dict.fromkeys(apart)))


def _apart(entry: Entry, replica: str) -> str:
    if entry.aside == "workdir":  # it stays in that folder, so that it is restored beside the code
        return entry.path.replace("/", f"/{APART}/{replica}/", 1)
    return f"{APART}/{replica}/{entry.path}"


def _same(one: Entry, other: Entry) -> bool:
    return (one.type, one.checksums, one.target) == (other.type, other.checksums, other.target)


class _Entries:
    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._parents: set[str] = set()

    def add(self, entry: Entry) -> bool:
        """Returns False if something else has its place."""
        if entry.path in self._parents:
            return entry.type == "folder"
        if there := self._entries.get(entry.path):
            return _same(there, entry)
        parents = [str(parent) for parent in PurePosixPath(entry.path).parents]
        if any(parent in self._entries and self._entries[parent].type != "folder" for parent in parents):
            return False
        self._entries[entry.path] = entry
        self._parents.update(parents)
        return True

    def entries(self) -> list[Entry]:
        """A manifest lists a folder only if it is empty."""
        return [self._entries[path] for path in sorted(self._entries.keys() - self._parents, key=path_order)]

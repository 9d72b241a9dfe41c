"""Picks files out of artifacts: the weights that a job starts from, or that are published."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from trainshed_proto.errors import BadInputError, did_you_mean
from trainshed_proto.files import ArtifactPart
from trainshed_proto.globs import glob_matcher
from trainshed_proto.limits import LINK_HOPS
from trainshed_proto.paths import is_within, link_destination, path_order
from trainshed_shared.artifacts.manifest import Entry, read_manifest
from trainshed_shared.store import BlobStore

_WEIGHTS = re.compile(r"\.(pth?|tar|ckpt|safetensors|keras|h5|npz|pkl)\Z|model.*\.bin\Z")
_TRAINING_STATE = re.compile("optim|sched|rng|scaler")


def select_parts(store: BlobStore, parts: Sequence[ArtifactPart], globs: Sequence[str] = ()) -> list[Entry]:
    """The parts side by side in one folder, each under its last name. Links are replaced by what they name.

    What a job made beside its code, and fragments, are taken only where a path or a glob names them.
    """
    chosen: list[Entry] = []
    for part in parts:
        entries = {
            entry.path: entry
            for entry in read_manifest(store, part.artifact.manifest)
            if entry.path not in part.withheld
        }
        found = list(_resolved(entries, _through_links(entries, part.path), posixpath.basename(part.path), LINK_HOPS))
        if not found:
            raise BadInputError(f"There is no file or folder {part.path!r}.{_hint(part.path, list(entries))}")
        chosen += _named(found, entries, part.path, globs)
    chosen.sort(key=lambda entry: path_order(entry.path))
    for entry, following in itertools.pairwise(chosen):
        if is_within(following.path, entry.path):
            raise BadInputError(f"Two sources both have {entry.path!r}. Give each a `path`, to take only a part.")
    return _matching(chosen, globs)


def _named(found: list[Entry], entries: dict[str, Entry], path: str, globs: Sequence[str]) -> list[Entry]:
    if path:  # it lies within the working directory's folder, or outside it
        return [entry for entry in found if entry.aside != "fragment" or path in entries]
    literals = [glob.removeprefix("./").strip("/") for glob in globs]
    # `*.pt` reaches no further than the output folder, even beside `workdir/config.yaml`.
    matchers = [(literal.partition("/")[0], _matcher(glob)) for literal, glob in zip(literals, globs, strict=True)]

    def is_named(entry: Entry) -> bool:
        if entry.aside == "workdir":
            return any(is_within(entry.path, top) and matches(entry.path) for top, matches in matchers if top)
        return not entry.aside or entry.path in literals

    named = list(filter(is_named, found))
    beside_code = [entry for entry in found if entry.aside == "workdir"]
    has_files = any(entry.type == "file" and (not globs or any(m(entry.path) for _, m in matchers)) for entry in named)
    if beside_code and not has_files:
        raise BadInputError(
            "What the job wrote beside its code is taken only where it is named, like "
            f"{max(beside_code, key=_likeness_to_weights).path!r}. Give it as `--file`, `--path` or `path`."
        )
    if not named:
        raise BadInputError(f"The job left only fragments, such as {found[0].path!r}.")
    return named


def _likeness_to_weights(entry: Entry) -> tuple[bool, int]:
    name = posixpath.basename(entry.path)
    return bool(_WEIGHTS.search(name) and not _TRAINING_STATE.search(name)), entry.modified_ns


def _matching(entries: Sequence[Entry], globs: Sequence[str]) -> list[Entry]:
    matchers = [_matcher(glob) for glob in globs]
    for glob, matches in zip(globs, matchers, strict=True):
        if not any(matches(entry.path) for entry in entries):
            raise BadInputError(f"No file matches {glob!r}.{_hint(glob, [entry.path for entry in entries])}")
    return [entry for entry in entries if not matchers or any(matches(entry.path) for matches in matchers)]


def _matcher(glob: str) -> Callable[[str], bool]:
    literal = glob.removeprefix("./").strip("/")
    if not set("*?[") & set(glob):
        return lambda path: is_within(path, literal)
    try:
        matches = glob_matcher([glob])
    except ValueError:
        raise BadInputError(f"{glob!r} is not a glob. Write it like '*.pt'.") from None
    return lambda path: path == literal or matches(path)


def _through_links(entries: dict[str, Entry], path: str) -> str:
    """`latest/w.pt`, where `latest` is a link to a folder, as the path that the artifact has."""
    for _ in range(LINK_HOPS):
        above = (entries.get(str(parent)) for parent in PurePosixPath(path).parents)
        if (link := next((entry for entry in above if entry and entry.target), None)) is None:
            break
        path = posixpath.normpath((link_destination(link.path, link.target or "") or "/") + path[len(link.path) :])
    return path


def _resolved(entries: dict[str, Entry], source: str, name: str, hops: int) -> Iterator[Entry]:
    within = (
        [entries[source]] if source in entries else [each for each in entries.values() if is_within(each.path, source)]
    )
    for entry in within:
        path = posixpath.join(name, entry.path[len(source) :].lstrip("/")).rstrip("/")
        if entry.type != "link":
            yield replace(entry, path=path)
        elif (
            hops and (target := link_destination(entry.path, entry.target or "")) and not is_within(entry.path, target)
        ):
            yield from _resolved(entries, target, path, hops - 1)


def _hint(wanted: str, paths: list[str]) -> str:
    some = ", ".join(paths[:5]) + (", ..." if len(paths) > 5 else "")
    return did_you_mean(wanted, paths[:2000]) or f" The files are: {some}."

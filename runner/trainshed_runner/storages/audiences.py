"""S3 has no modes, so a job's copy there names its audience, and nodes download it only for those users."""

import json
from collections.abc import Sequence

from trainshed_proto.jobs import is_job_id
from trainshed_proto.limits import MIB
from trainshed_shared.buckets import Bucket, ListedObject

_AUDIENCE_FILE = ".trainshed-audience.json"


def name_audience(bucket: Bucket, folder: str, audience: Sequence[str] | None) -> None:
    """Of the copy in the `folder`. None is everyone."""
    path = f"{folder}/{_AUDIENCE_FILE}"
    if audience is None:
        bucket.delete(path)
    else:
        bucket.write(path, [text := json.dumps(sorted(set(audience))).encode()], len(text))


def visible_to(user: str, bucket: Bucket, place: str, items: list[ListedObject]) -> list[ListedObject]:
    """Those of the `items`, which are all that lie in the `place`, that are in no copy that is closed to the user."""
    above = (next(bucket.objects(f"{folder}/{_AUDIENCE_FILE}"), None) for folder in _copies_around(place))
    notes = [item for item in (*items, *above) if item and _is_note(item.path)]
    closed = {note.path.rpartition("/")[0] for note in notes if not _names(bucket, note, user)}
    return [item for item in items if not _is_note(item.path) and closed.isdisjoint(_copies_around(item.path))]


def _copies_around(path: str) -> list[str]:
    names = path.split("/")
    return ["/".join(names[:end]) for end, name in enumerate(names, 1) if is_job_id(name)]


def _is_note(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return name == _AUDIENCE_FILE and is_job_id(folder.rpartition("/")[2])


def _names(bucket: Bucket, note: ListedObject, user: str) -> bool:
    return note.size <= MIB and json.dumps(user).encode() in b"".join(bucket.read(note))

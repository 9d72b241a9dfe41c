"""Which old jobs must stay. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from trainshed_proto.retention import KEEP_TAG


class OldJob(NamedTuple):
    id: str
    tags: Sequence[str]
    evaluates: str | None  # a job's id, or a model version
    publications: int
    is_being_published: bool


def spared(old: Sequence[OldJob], origins: Mapping[str, str | None], uses: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Why each old job that must stay is kept, by its id.

    `origins` names the job that made each model version. Each of `uses` is the reader and the writer of some outputs.
    """
    made = {job_id: version for version, job_id in origins.items() if job_id}
    reasons = {job.id: reason for job in old if (reason := _own_reason(job, origins, made))}
    old_ids, writers = {job.id for job in old}, defaultdict(list)
    for reader, writer in uses:
        writers[reader].append(writer)
    staying = [reader for reader in writers if reader in reasons or reader not in old_ids]
    for reader in staying:  # grows as it goes
        for writer in writers[reader]:
            if writer in old_ids and writer not in reasons:
                reasons[writer] = f"Job {reader} uses its outputs."
                staying.append(writer)
    return reasons


def _own_reason(job: OldJob, origins: Mapping[str, str | None], made: Mapping[str, str]) -> str | None:
    if job.id in made:
        return f"It made {made[job.id]}."
    if job.is_being_published:
        return "It is being published."
    if job.evaluates and (version := job.evaluates if job.evaluates in origins else made.get(job.evaluates)):
        return f"It evaluates {version}."
    return f"It has the tag `{KEEP_TAG}`." if KEEP_TAG in job.tags else None

"""What a queue's settings mean for a job. Pure."""

from trainshed_proto.documents import Document, merge
from trainshed_proto.errors import BadInputError
from trainshed_proto.queues import QueueChange, QueueSettings
from trainshed_proto.units import parse_duration
from trainshed_proto.validation import validate


def changed(settings: Document, changes: Document) -> Document:
    """A change to a kind's `default` priority must not lift its `permitted` ones, so those merge by key too."""
    merged = merge(settings, changes)
    if isinstance(rules := changes.get("priorities"), dict):
        rules = merge(settings.get("priorities", {}), rules)
        merged["priorities"] = {kind: rule for kind, rule in rules.items() if rule is not None}
    return merged


def settings_after(before: Document, changes: Document) -> QueueSettings:
    """Only `everyone` opens a queue, since that shows its past jobs to all. Removing the last member closes it."""
    asked = validate(QueueChange, changed(before, changes))
    settings = QueueSettings(**asked.model_dump(exclude={"everyone"}))
    if asked.everyone:
        if changes.get("members"):
            raise BadInputError.at("everyone", "Give either `members` or `everyone`.")
        settings.members = None
    elif settings.members is None and (asked.everyone is False or before.get("members") is not None):
        settings.members = []
    return settings


def time_limit(queue: QueueSettings, own_limit: float | None, on_time_limit: str, time_used: float) -> float | None:
    """The job's time used at which its next attempt must end. Zero means no limit, and never lifts the other.

    For a job that is requeued at its queue's limit, that limit holds for each attempt anew.
    """
    if not (queues_limit := queue.max_runtime and parse_duration(queue.max_runtime)):
        return own_limit or None
    if on_time_limit == "requeue":
        queues_limit += time_used
    return min(queues_limit, own_limit or queues_limit)


def stop_grace(queue: QueueSettings, own_seconds: float) -> float:
    return min(own_seconds, parse_duration(queue.max_stop_grace))

"""What a queue's settings mean for a job. Pure."""

from trainshed_proto.documents import Document, merge
from trainshed_proto.errors import BadInputError
from trainshed_proto.queues import Priorities, QueueSettings
from trainshed_proto.spec import JobSpec
from trainshed_proto.units import parse_duration


def priority_in(queue: QueueSettings, spec: JobSpec, *, is_admin: bool) -> int:
    rule = queue.priorities.get(spec.kind, Priorities())
    if "priority" not in spec.model_fields_set:
        return rule.default
    if spec.priority not in rule.permitted and not is_admin:
        permitted = ", ".join(map(str, sorted(rule.permitted)))
        raise BadInputError.at("priority", f"In queue `{spec.queue}`, give {spec.kind} jobs one of: {permitted}.")
    return spec.priority


def changed(settings: Document, changes: Document) -> Document:
    """A change to a kind's `default` priority must not lift its `permitted` ones, so those merge by key too."""
    merged = merge(settings, changes)
    if isinstance(rules := changes.get("priorities"), dict):
        rules = merge(settings.get("priorities", {}), rules)
        merged["priorities"] = {kind: rule for kind, rule in rules.items() if rule is not None}
    return merged


def time_limit(queue: QueueSettings, own_limit: float | None) -> float | None:
    """The smaller of the two. Zero means none, and never lifts the other."""
    queues_limit = queue.max_runtime and parse_duration(queue.max_runtime)
    return min(queues_limit, own_limit) if queues_limit and own_limit else queues_limit or own_limit or None

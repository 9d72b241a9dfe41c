"""Makes one diagnosis of the checks of an attempt's replicas, and finds the nodes at fault. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from trainshed_proto.units import counted
from trainshed_proto.watches import Check, Diagnosis
from trainshed_scheduler.state.attempts.verdict import Member

_NAMED = 5


def checks_of(members: Sequence[Member]) -> list[Check]:
    """Replicas that share a node make the same checks, and the worst result stands."""
    checks = [check for member in members for check in member.report.checks]
    for member in members:
        if member.outcome.reason_code == "node_lost" and not member.report.checks:
            checks.append(Check(node=member.node, kind="node", result="failed", detail="It was lost, and not checked."))
    worst: dict[tuple[str, str, str | None], Check] = {}
    for check in checks:
        if (key := (check.node, check.kind, check.subject)) not in worst or check.result == "failed":
            worst[key] = check
    return sorted(worst.values(), key=lambda check: check.node)


def own_faults(checks: Sequence[Check]) -> dict[str, str]:
    """By node. A lost one is not among them: it takes no job while it is away, and may come back sound."""
    failed = (check for check in reversed(checks) if check.result == "failed")
    return {check.node: check.detail for check in failed if check.kind not in ("network", "node")}


def all_faults(checks: Sequence[Check]) -> dict[str, str]:
    return _cut_off([check for check in checks if check.kind == "network"]) | own_faults(checks)


def conclude(attempt: int, checks: list[Check], now: datetime) -> Diagnosis:
    failed, cordoned = [check for check in checks if check.result == "failed"], sorted(all_faults(checks))
    sentences = [f"{counted(len(failed), 'check')} of the diagnosis failed."]
    sentences += [f"On node {check.node}: {check.detail}" for check in failed[:_NAMED]]
    sentences += [f"Cordoned: {', '.join(cordoned)}."] if cordoned else []
    passed = sum(check.result == "passed" for check in checks)
    sound = f"The diagnosis found no fault in the job's nodes: {passed} of {counted(len(checks), 'check')} passed"
    sound += "." if passed == len(checks) else ", and the rest were skipped."
    summary = " ".join(sentences) if failed else sound
    return Diagnosis(
        attempt=attempt, finished_at=now, passed=not failed, summary=summary, cordoned=cordoned, checks=checks
    )


def _cut_off(tries: list[Check]) -> dict[str, str]:
    """A broken link has two ends. A node is blamed if it got through to nobody, or nobody to it, while others did."""
    inward: defaultdict[str, list[bool]] = defaultdict(list)
    outward: defaultdict[str, list[bool]] = defaultdict(list)
    for check in tries:
        inward[check.subject or ""].append(check.result == "passed")
        outward[check.node].append(check.result == "passed")
    working = [{check.node, check.subject} for check in tries if check.result == "passed"]
    faults = {}
    for node in {*inward, *outward}:
        if any(node not in pair for pair in working):
            if node in outward and not any(outward[node]):
                faults[node] = "It reaches none of the job's other nodes."
            if node in inward and not any(inward[node]):
                faults[node] = "None of the job's other nodes reaches it."
    return faults

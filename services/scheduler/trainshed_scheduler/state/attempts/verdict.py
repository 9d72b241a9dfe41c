"""When a gang's replicas must be stopped, and whose outcome becomes the attempt's."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from trainshed_launch.frameworks.catalogue import FRAMEWORKS
from trainshed_proto.launch import Launch, Outcome, Report

# A script that fails closes its sockets before it exits, so its peers can die first. They wait this long for it.
CULPRIT_SECONDS = 5
_QUOTED_LINES, _QUOTED_WIDTH = 8, 300
_LOST_A_PEER = re.compile(
    r"connection (was )?(reset|closed|refused)|closed by peer|broken pipe|socket closed|peer (has )?(exited|crashed)"
    r"|timed out waiting|collective operation timeout|ncclRemoteError|DistNetworkError|DistStoreError"
    r"|failed to connect to all addresses|lost communication with",
    re.IGNORECASE,
)


class Member(NamedTuple):
    name: str
    node: str
    decides: bool  # whether the job's success waits for it
    report: Report

    @classmethod
    def of(cls, launch: Launch, report: Report) -> "Member":
        me, roles = launch.me, {peer.role for peer in launch.peers}
        return cls(me.name, me.node, FRAMEWORKS[launch.spec.framework].decides(me.role, me.index, roles), report)

    @property
    def outcome(self) -> Outcome:
        return self.report.outcome or Outcome()

    @property
    def succeeded(self) -> bool:
        return self.report.outcome is not None and self.outcome.reason_code is None

    @property
    def failed(self) -> bool:
        return self.outcome.reason_code not in (None, "stopped")

    @property
    def ended_at(self) -> float:
        return self.report.ended_at.timestamp() if self.report.ended_at else 0

    @property
    def blames_a_peer(self) -> bool:
        by_itself = self.outcome.reason_code in ("exit_code", "signal")
        return by_itself and any(map(_LOST_A_PEER.search, self.report.last_lines))


def patience(members: Sequence[Member]) -> float | None:
    """How many seconds those that still run are left alone. None, for as long as they like."""
    if all(member.succeeded for member in members if member.decides):
        return 0
    if failures := [member for member in members if member.failed]:
        return CULPRIT_SECONDS if all(member.blames_a_peer for member in failures) else 0
    return 0 if any(member.outcome.reason_code == "stopped" for member in members) else None


def culprit(members: Sequence[Member], *, stop_asked: bool) -> Member | None:
    """The replica that failed first, and of itself. All have ended."""
    failures = [member for member in members if member.failed]
    if all(member.succeeded for member in members if member.decides):
        failures = [member for member in failures if member.outcome.reason_code == "platform_error"]
    elif stop_asked and len(members) > 1:  # a stop reaches some before others
        failures = [member for member in failures if not member.blames_a_peer]
        first_stop = min((each.ended_at for each in members if each.outcome.reason_code == "stopped"), default=None)
        failures = [member for member in failures if first_stop is None or member.ended_at < first_stop]
        if not failures:
            return None
    # Replicas reach the time limit a moment apart, and one may fail for want of another that is in its grace period.
    failures = [member for member in failures if member.outcome.reason_code == "time_limit"] or failures
    return min(failures, key=lambda member: (member.blames_a_peer, member.ended_at), default=None)


def verdict(members: Sequence[Member], *, stop_asked: bool) -> Outcome:
    if len(members) == 1:
        return members[0].outcome
    if first := culprit(members, stop_asked=stop_asked):
        return first.outcome.model_copy(update={"reason": _blame(first)})
    if unfinished := next((member for member in members if member.decides and not member.succeeded), None):
        return Outcome(reason_code="stopped", reason="Stopped.", exit_code=unfinished.outcome.exit_code)
    return Outcome(exit_code=0)


def _blame(first: Member) -> str | None:
    if first.outcome.reason_code == "time_limit":
        return first.outcome.reason
    verb = "failed first" if first.report.started_at else "could not start"
    reason = f"Replica {first.name} {verb}, on node {first.node}. {first.outcome.reason}"
    quoted = "".join(f"\n  {line[:_QUOTED_WIDTH]}" for line in first.report.last_lines[-_QUOTED_LINES:])
    return f"{reason} Its last lines:{quoted}" if quoted else reason

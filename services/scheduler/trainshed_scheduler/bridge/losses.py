"""When an attempt stops waiting for a node that does not answer.

Silence never proves that a replica has ended. So one that can write to a mount is given up only once its lease has
frozen it, or on somebody's word.
"""

from trainshed_proto.jobs import JobState
from trainshed_proto.launch import Launch
from trainshed_scheduler.bridge.cluster import Cluster
from trainshed_scheduler.bridge.records import Assignment, Standing


def why_given_up(
    launch: Launch, assignment: Assignment, standing: Standing, cluster: Cluster, *, is_ending: bool
) -> str | None:
    """`is_ending` says that the attempt could not go on anyway."""
    node = launch.me.node
    if reason := (standing.abandoned or {}).get(node):
        awaits_freeze = launch.fenced and standing.reason_code != "stopped" and not cluster.members.outage
        return None if awaits_freeze and not cluster.members.has_lapsed(node) else reason
    if not (reason := cluster.why_lost(node)):
        return None
    if JobState(standing.state).finished and not cluster.is_removed:  # its newest outputs wait on that node
        return None
    if cluster.is_removed or (assignment.replaceable and (is_ending or cluster.has_room(assignment.gang))):
        return reason
    can_write = any(not mount.read_only for mount in launch.spec.mounts.values())
    return reason if standing.reason_code == "preempted" and not can_write else None

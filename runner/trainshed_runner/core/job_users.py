"""Which of this node's Unix users a job acts as."""

import contextlib
import grp
import os
import pwd

from trainshed_proto.errors import BadInputError
from trainshed_proto.launch import Launch
from trainshed_proto.unix_identities import OWN_IDS
from trainshed_shared.sandbox import Sandbox
from trainshed_shared.unix_users import UnixUser


def user_of(launch: Launch, sandbox: Sandbox | None) -> UnixUser | None:
    """None where all jobs are one user. A lookup that fails ends the job: no other user stands in."""
    if not ((identity := launch.identity) and sandbox and sandbox.changes_users):
        return None
    if identity.account:
        return _look_up(identity.account, launch)
    assert identity.uid
    assert identity.gid
    return _with_groups(launch.owner, identity.uid, identity.gid, identity.groups)


def _look_up(account: str, launch: Launch) -> UnixUser:
    try:
        entry = pwd.getpwnam(account)
    except KeyError:
        raise _refusal(launch, account, "does not know") from None
    if 0 in (entry.pw_uid, entry.pw_gid):
        raise _refusal(launch, account, "gives root's uid or primary group to")
    if entry.pw_uid in OWN_IDS:
        raise _refusal(launch, account, "gives a uid from Trainshed's own range to")
    groups = [gid for gid in os.getgrouplist(entry.pw_name, entry.pw_gid) if gid != 0]
    return _with_groups(entry.pw_name, entry.pw_uid, entry.pw_gid, groups)


def _with_groups(name: str, uid: int, gid: int, groups: list[int]) -> UnixUser:
    names = {}
    for group in (gid, *groups):
        with contextlib.suppress(KeyError):
            if group not in OWN_IDS:  # a directory server would be asked in vain at each start
                names[group] = grp.getgrgid(group).gr_name
    return UnixUser(name=name, uid=uid, gid=gid, groups=tuple(groups), group_names=names)


def _refusal(launch: Launch, account: str, fault: str) -> BadInputError:
    return BadInputError(
        f"Node {launch.me.node} {fault} the account `{account}`, which {launch.owner}'s jobs act as. "
        f"An administrator can mend the node's accounts, or run `trainshed user identity {launch.owner}` with another."
    )


def writes_privately(launch: Launch) -> bool:
    """Whether it writes to a mount, and is private or hidden from some of that storage's users."""
    if launch.audience is None:
        return False
    colleagues = set(launch.audience) - {launch.owner}
    return any(
        not colleagues or place.users is None or not set(place.users) <= set(launch.audience)
        for point, place in launch.inputs.mounts.items()
        if not launch.spec.mounts[point].read_only
    )

"""When files that are written for the first time make up a checkpoint. No earlier round says so. Pure."""

import math
from collections import Counter
from collections.abc import Collection, Iterable

from trainshed_proto.limits import MIB
from trainshed_runner.outputs.formats import Verdict
from trainshed_runner.outputs.names import Kind, is_training_state, is_whole_checkpoint, shape_of, shard_count
from trainshed_runner.outputs.writes import Ending, Write

QUIET_SECONDS = 5
# Before the next part of a large checkpoint, a script may spend long gathering it from its devices.
_GATHERED_BYTES_A_SECOND, _LONGEST_QUIET_SECONDS = 20 * MIB, 120
# Other new files may never stop coming, and nor may weights.
_LONGEST_WAIT_SECONDS, _LONGEST_WAIT_FOR_WEIGHTS_SECONDS = 20, 600
_GAP_SECONDS = 2


def is_due(writes: Collection[Write], clock: float, *, has_peers: bool) -> bool:
    """Whether the complete ones should be committed."""
    if not (done := [write for write in writes if write.is_complete]):
        return False
    least = min(max(write.state.kind for write in done), Kind.ARRAYS)
    blockers = [write for write in writes if write.state.kind >= least]
    weights = [write for write in writes if write.state.kind >= Kind.BEST]
    if not all(write.is_complete for write in weights):
        return False
    waited = clock - min(write.since for write in done)
    if quiet_for(weights, clock) < _quiet_needed(weights) or (not has_peers and _lacks_shards(weights)):
        return waited >= _LONGEST_WAIT_FOR_WEIGHTS_SECONDS
    is_quiet = all(write.is_complete for write in blockers) and quiet_for(blockers, clock) >= QUIET_SECONDS
    return is_quiet or waited >= _LONGEST_WAIT_SECONDS


def may_be_two_rounds(writes: Collection[Write], ending: Ending) -> bool:
    """Of a job that ended unwatched."""
    writes = [write for write in writes if write.state.kind >= Kind.ARRAYS]
    if not all(write.is_complete for write in writes):
        return True
    is_sure_alone = len(writes) == 1 and writes[0].state.verdict == Verdict.COMPLETE
    return ending.killed and not is_sure_alone and not all(write.was_outlived(ending) for write in writes)


def parts_that_may_lack_the_rest(writes: Collection[Write], ending: Ending, *, has_peers: bool) -> list[Write]:
    """Only a lull before the job's end shows that the checkpoint was over."""
    writes = [write for write in writes if write.state.kind >= Kind.ARRAYS]
    weights, quiet = [write for write in writes if write.state.kind == Kind.WEIGHTS], _quiet_needed(writes)
    was_over = all(write.was_outlived(ending, quiet) or write.is_a_handlers(ending) for write in writes)
    if ending.succeeded or (was_over and (has_peers or not _lacks_shards(weights))):
        return []
    # The kill of one replica makes its peers crash.
    return [
        write
        for write in weights
        if (write.series and write.series.is_shard) or (ending.killed and not is_whole_checkpoint(write.path))
    ]


def before_any_cut(writes: Collection[Write], lone_parts: list[Write]) -> list[Write]:
    """Without those that led up to a fragment or a lone part, which are likely the rest of its checkpoint."""
    cut = [write for write in writes if not write.is_complete] + lone_parts
    cut_at = min((write.began_at for write in cut), default=None)
    done = sorted((write for write in writes if write.is_complete), key=lambda write: write.written_at)
    while cut_at is not None and done and done[-1].written_at >= cut_at - _GAP_SECONDS:
        cut_at = min(cut_at, done.pop().began_at)
    return done


def quiet_for(writes: Iterable[Write], clock: float) -> float:
    return clock - max((write.since for write in writes), default=-math.inf)


def _quiet_needed(writes: Collection[Write]) -> float:
    weights = [write for write in writes if write.state.kind == Kind.WEIGHTS]
    if any(is_training_state(write.path) for write in weights):  # the part that takes long to gather is there
        return QUIET_SECONDS
    size = sum(write.state.stamp.size for write in weights if not is_whole_checkpoint(write.path))
    return min(max(QUIET_SECONDS, size / _GATHERED_BYTES_A_SECOND), _LONGEST_QUIET_SECONDS)


def _lacks_shards(writes: Collection[Write]) -> bool:
    found = Counter((shape_of(write.path), shard_count(write.path)) for write in writes)
    return any(count and present < count for (_, count), present in found.items())

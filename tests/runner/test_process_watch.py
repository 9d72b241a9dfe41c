"""Which processes count as lost, in made-up lives."""

import pytest

from trainshed_runner.watches.process_watch import ProcessWatch, Seen

HOUR, FOREVER = 3600, 10**9
MAIN = (2, 1, 0, FOREVER, {})
FORKED, OTHER_PROGRAM = {"is_child_of_multiprocessing": True}, {"is_python": False}


def losses(*lives, zombies=()):
    """A life is (pid, parent, start, end, traits). Returns when each loss was reported, by pid."""
    watch, lost = ProcessWatch(HOUR), []
    for now in range(0, 10 * HOUR, 30):
        seen = [
            Seen(pid, parent, now - start, **traits) for pid, parent, start, end, traits in lives if start <= now < end
        ]
        seen += [
            Seen(pid, parent, 0, is_zombie=True) for pid, parent, _, end, _ in lives if pid in zombies and now >= end
        ]
        lost += [(each.pid, now) for each in watch.look(seen, now)]
    return lost


def epochs(length, gap, workers, traits):
    starts = enumerate(range(60, 10 * HOUR, length + gap))
    return [(100 + 10 * epoch + n, 2, start, start + length, traits) for epoch, start in starts for n in range(workers)]


def test_a_settled_process_is_reported_once_and_an_unsettled_one_never():
    assert losses(MAIN, (3, 2, 0, 2 * HOUR, {}), (4, 2, 0, HOUR - 60, {})) == [(3, 2 * HOUR + 600)]


@pytest.mark.parametrize(
    "workers",
    [
        epochs(300, 30, 4, {}),
        epochs(2 * HOUR, 120, 4, {}),  # each has an heir
        epochs(2 * HOUR, HOUR, 4, FORKED),  # their parent closed the pool
        epochs(2 * HOUR, HOUR, 1, {"is_loader": True}),
    ],
)
def test_data_loader_workers_raise_no_alarm(workers):
    assert losses(MAIN, *workers) == []


@pytest.mark.parametrize("workers", [epochs(120, 0, 4, FORKED), epochs(HOUR // 4, 0, 4, FORKED)])
def test_nor_do_they_hide_a_loss(workers):
    assert [pid for pid, _ in losses(MAIN, (3, 2, 0, 2 * HOUR, FORKED), *workers)] == [3]


def test_children_that_their_parent_never_joined_are_lost():
    ranks = [(pid, 2, 0, 2 * HOUR, FORKED) for pid in (3, 4)]
    assert [pid for pid, _ in losses(MAIN, *ranks, zombies=[3, 4])] == [3, 4]


@pytest.mark.parametrize("traits", [{}, OTHER_PROGRAM])
def test_the_next_stage_of_a_script_takes_the_place_of_the_last_and_its_children(traits):
    first = [(2, 1, 0, 2 * HOUR, {}), (3, 2, 0, 2 * HOUR, {}), (4, 2, 0, 2 * HOUR - 90, {})]
    assert losses(*first, (5, 1, 2 * HOUR, FOREVER, traits)) == []
    assert [pid for pid, _ in losses(*first)] == [2]

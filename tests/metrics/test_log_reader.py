import asyncio
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainshed_metrics.logs import reader
from trainshed_metrics.logs.reader import LogReader
from trainshed_proto.errors import BadInputError
from trainshed_proto.launch import ReplicaId
from trainshed_shared.paging import encode_cursor


class MemoryLog:
    def __init__(self, lines, attempt=1, index=0):
        self.replica = ReplicaId(job_id="job", attempt=attempt, index=index)
        self.data = b"".join(f"{time:013} {text}\n".encode() for time, text in lines)

    @property
    def size(self):
        return len(self.data)

    async def read(self, start, end):
        return self.data[start:end]


def page(logs, cursor=None, limit=100, backward=False, **options):
    async def read():
        log_reader = LogReader(logs, cursor, backward=backward)
        await log_reader.settle()
        records = await log_reader.read(limit, **options)
        return [record.text for record in records], log_reader.cursor, await log_reader.has_more()

    return asyncio.run(read())


def all_pages(logs, limit, **options):
    texts, cursor, more = [], None, True
    while more:
        found, cursor, more = page(logs, cursor, limit, **options)
        assert len(found) <= limit
        texts += found
    return texts


@given(
    st.dictionaries(
        st.tuples(st.integers(1, 2), st.integers(0, 2)),
        st.lists(st.tuples(st.integers(0, 4), st.text("a训\r ", max_size=5)), max_size=6),
    ),
    st.integers(1, 7),
    st.integers(45, 120),
)
def test_paging_either_way_gives_every_line_once_in_order(written, limit, window):
    logs, expected = [], []
    for (attempt, index), lines in written.items():
        numbered = [(time, f"{attempt}{index}{n}{text}") for n, (time, text) in enumerate(sorted(lines))]
        logs.append(MemoryLog(numbered, attempt, index))
        expected += [(attempt, time, text) for time, text in numbered]
    texts = [text for *_, text in sorted(expected)]
    with mock.patch.object(reader, "_WINDOW_BYTES", window):
        assert all_pages(logs, limit) == texts
        assert all_pages(logs, limit, backward=True) == texts[::-1]


def test_a_cursor_goes_on_as_logs_grow_and_appear():
    first = MemoryLog([(1, "a")])
    _, cursor, _ = page([first])
    first.data += MemoryLog([(2, "b")]).data
    logs = [first, MemoryLog([(3, "c")], attempt=2)]
    assert page(logs, cursor)[0] == ["b", "c"]
    assert page(logs, cursor, backward=True)[0] == ["a"]


@pytest.mark.parametrize("backward", [False, True])
def test_a_search_ignores_case_and_stamps_and_goes_on_after_its_budget(backward):
    logs = [MemoryLog([(7, "x"), (7, "Loss 7")] * 20, index=index) for index in range(2)]
    assert all_pages(logs, 3, search="loss", backward=backward, budget=1) == ["Loss 7"] * 40
    assert all_pages(logs, 100, search="007", backward=backward) == []


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("before", [[], ["a"]])
def test_a_torn_last_record_is_shown_once_it_is_whole(backward, before):
    log = MemoryLog([(1, text) for text in [*before, "torn"]])
    whole, log.data = log.data, log.data[:-3]
    texts, cursor, _ = page([log], limit=0 if backward else 100, backward=backward)
    assert texts == ([] if backward else before)
    assert page([log], backward=backward)[0] == before
    log.data = whole
    assert page([log], cursor)[0] == ["torn"]


@pytest.mark.parametrize("cursor", ["!", "训", *map(encode_cursor, ["7", "@1.worker-0=-1", "@1.worker-0=" + "9" * 30])])
def test_a_malformed_cursor_is_refused(cursor):
    with pytest.raises(BadInputError, match="cursor: Pass a cursor"):
        LogReader([], cursor)


@pytest.mark.parametrize(("offset", "forward", "backward"), [(3, ["b"], []), (10**9, [], ["b", "a"])])
def test_a_made_up_offset_yields_only_whole_lines(offset, forward, backward):
    logs, cursor = [MemoryLog([(1, "a"), (2, "b")])], encode_cursor(f"@1.worker-0={offset}")
    assert page(logs, cursor)[0] == forward
    assert page(logs, cursor, backward=True)[0] == backward


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("limit", [1, 100])
def test_only_the_first_line_of_a_later_attempt_is_marked(backward, limit):
    async def marked(logs):
        cursor, found = None, {}
        while records := await (log_reader := LogReader(logs, cursor, backward=backward)).read(limit):
            cursor, found = log_reader.cursor, found | {each.text: each.mark for each in records if each.mark}
        return found

    logs = [MemoryLog([(1, "a")]), MemoryLog([(3, "c")], 2), MemoryLog([(2, "b"), (4, "d")], 2, index=1)]
    assert asyncio.run(marked(logs)) == {"b": "--- Attempt 2 ---"}
    assert asyncio.run(marked(logs[1:])) == {}


@pytest.mark.parametrize("backward", [False, True])
def test_many_logs_share_one_buffer_and_lose_no_long_line(backward):
    lines = [(time, "训" * 16_000 if time % 300 == 0 else "x" * 100) for time in range(1, 1000)]
    logs = [MemoryLog(lines, index=index) for index in range(64)]
    with mock.patch.object(MemoryLog, "read", autospec=True, side_effect=MemoryLog.read) as read:
        page(logs, limit=1, backward=backward)
    assert sum(end - start for (_, start, end), _ in read.call_args_list) <= 2**20
    expected = [text for _, text in lines for _ in logs]
    assert all_pages(logs, 10_000, backward=backward) == (expected[::-1] if backward else expected)

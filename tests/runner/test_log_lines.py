import io
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainshed_proto.limits import LOG_LINE_CHARACTERS
from trainshed_proto.masks import SECRET_MASK
from trainshed_runner.owner.log_lines import LogLines


def logged(chunks, secrets=(), step=0.0):
    lines = LogLines(secrets)
    text = "".join(lines.feed(chunk, number * step) for number, chunk in enumerate(chunks)) + lines.close()
    return text.split("\n")[:-1]


def cut(data, places):
    edges = [0, *sorted(places), len(data)]
    return [data[start:end] for start, end in itertools.pairwise(edges)]


CUTS = st.lists(st.integers(0, 60), max_size=12)


@given(CUTS)
def test_chunking_changes_no_line(places):
    data = "损失 0.5\r\n\n\ra\rb\n".encode() + b"\xff\0ok\nlast\xe4"
    assert logged(cut(data, places)) == ["损失 0.5", "", "b", "\\xff\\x00ok", "last\\xe4"]


def test_an_unfinished_line_appears_after_a_while():
    lines = LogLines([])
    assert [lines.feed(b"Loading...", 0), lines.feed(b"", 4), lines.feed(b"", 5)] == ["", "", "Loading...\n"]
    assert lines.close() == ""


@pytest.mark.parametrize("frame", ["\r{}%", "{}%\r"])
def test_a_progress_bar_keeps_one_frame_in_five_seconds(frame):
    lines = logged([*(frame.format(n).encode() for n in range(2001)), b"\ndone\n"], step=0.01)
    assert 4 <= len(lines) <= 6
    assert lines[-2:] == ["2000%", "done"]


def test_a_stalled_bar_is_shown_once():
    lines = LogLines([])
    assert "".join(lines.feed(b"" if now else b"\r5%", now) for now in range(60)) == "5%\n"


def tqdm_frame(depth, percent):
    """tqdm steps down to a bar's own line, draws, and steps back up, with a write for each."""
    bar = f"\rbar{depth}: {percent:3}%|##  | {percent}/100 [00:01<00:02, 9.5it/s, loss=0.1]"
    return [b"\n" * depth, bar.encode(), b"\x1b[A" * depth]


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("at_once", [False, True])
def test_nested_bars_do_not_flood_or_hide_messages(depth, at_once):
    chunks = []
    for epoch in range(100):
        chunks += tqdm_frame(0, epoch)
        for percent in range(0, 101, 20):
            chunks += tqdm_frame(depth, percent)
        chunks += [b"\n" * depth, b"\r" + b" " * 60, b"\x1b[A" * depth]
        if epoch % 25 == 0:
            chunks += [b"\r    \r", f"saved {epoch}\n".encode()]
    chunks += [*tqdm_frame(0, 100), b"\n", b"done\n"]
    lines = logged([b"".join(chunks)] if at_once else chunks, step=0.005)
    assert len(lines) < 20
    assert [line for line in lines if "saved" in line] == [f"saved {epoch}" for epoch in (0, 25, 50, 75)]
    assert lines[-2].startswith("bar0: 100%")
    assert lines[-1] == "done"
    assert "\x1b" not in "".join(lines)


@given(CUTS, st.sampled_from([0, 3, 10]), st.sampled_from(["", "\r"]), st.sampled_from(["", "\n", "\r\n"]))
def test_no_part_of_a_secret_shows_however_it_is_cut(places, step, start, end):
    secrets = ["XYZ密码", "XYZ密码-QRS", "QQR"]
    data = f"{start}a {secrets[0]} b {secrets[1]} c {secrets[2]}{secrets[2]}{end}".encode()
    text = "".join(logged(cut(data, places), secrets, step))
    assert not set(text) & set("".join(secrets))
    assert SECRET_MASK in text


def test_each_line_of_a_long_secret_is_masked():
    secret = '{\n  "key": "hunter2"\n}'
    assert logged([secret.encode()], [secret, ""]) == ["{", f"  {SECRET_MASK}", "}"]


@pytest.mark.parametrize("size", [1000, 1_000_000])
def test_a_very_long_line_is_folded_and_loses_nothing(size):
    before = "x" * (LOG_LINE_CHARACTERS + 997)
    source = io.BytesIO(f"{before}hunter2{'y' * 100_000}\n".encode())
    lines = logged(iter(lambda: source.read(size), b""), ["hunter2"])
    assert max(map(len, lines)) == LOG_LINE_CHARACTERS
    assert "".join(lines) == before + SECRET_MASK + "y" * 100_000


@pytest.mark.parametrize("back", ["\x1b[2K\x1b[1G", "\x1b[G", "\x1b[0G\x1b[K", "\x1b[1000D", "\r\x1b[K", "\x1b8"])
@pytest.mark.parametrize("size", [7, 100_000])
def test_a_line_that_escape_codes_redraw_is_thinned_too(back, size):
    data = "".join(f"{back}step {number}" for number in range(3001)).encode() + b"\ndone\n"
    lines = logged(cut(data, range(0, len(data), size)), step=0.001)
    assert len(lines) < 6
    assert lines[-2].endswith("step 3000")
    assert lines[-1] == "done"


@pytest.mark.parametrize(
    "frame",
    [
        "\r\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K{message}a {n}\nb {n}\nc {n}",  # rich
        "\x1b[3A\x1b[J{message}a {n}\nb {n}\nc {n}\n",
        "\x1b[F\x1b[F\x1b[F{message}a {n}\nb {n}\nc {n}\n",
        "\x1b[A\x1b[2K" * 3 + "{message}a {n}\nb {n}\nc {n}\n",
        "\x1b[H\x1b[2J{message}a {n}\nb {n}\nc {n}\n",
    ],
)
@pytest.mark.parametrize("at_once", [False, True])
def test_a_display_of_several_lines_keeps_a_few_frames_and_every_message(frame, at_once):
    messages = {300: "saved hunter2\n"}
    chunks = [b"start\n", *(frame.format(n=n, message=messages.get(n, "")).encode() for n in range(1001))]
    lines = logged([b"".join(chunks)] if at_once else chunks, ["hunter2"], step=0.01)
    assert len(lines) < 20
    assert (lines[0], lines[-3:]) == ("start", ["a 1000", "b 1000", "c 1000"])
    assert f"saved {SECRET_MASK}" in lines


def test_colours_are_no_redraw():
    line = "\x1b[01;31m\x1b[Kloss\x1b[m\x1b[K 0.5"
    assert logged([f"{line}\n{line}\n".encode()]) == [line, line]

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainshed_proto.units import counted, format_duration, format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "size"), [("512Mi", 2**29), ("4G", 4 * 10**9), ("1.5 GiB", 3 * 2**29), (" 4gb", 4 * 10**9), ("10", 10)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "Gi", "-1Gi", "1,5Gi", "4i", "1e9", "inf", "9" * 400])
def test_what_is_not_a_size(text):
    with pytest.raises(ValueError, match="like 512Mi"):
        parse_size(text)


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("0.5s", 0.5), ("1h 30m", 5400), ("3D", 259_200)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "h", "-1s", "1h30", "500ms", "1:30", "1 30m", "nan"])
def test_what_is_not_a_duration(text):
    with pytest.raises(ValueError, match="like 90s"):
        parse_duration(text)


def test_formats():
    assert [format_size(size) for size in (0, 1023, 1536, 2**50)] == ["0 B", "1023 B", "1.5 KiB", "1024 TiB"]
    assert [format_duration(seconds) for seconds in (0, 1.26, 59.7, 90_061)] == ["0s", "1.3s", "1m", "1d1h"]
    assert [counted(count, "file") for count in (1, 2000)] == ["1 file", "2,000 files"]


@given(st.integers(0, 2**50), st.integers(0, 10**7))
def test_what_is_printed_can_be_typed(size, seconds):
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.05)
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.05)

from trainshed_proto.limits import KIB, LOG_END_BYTES, MIB
from trainshed_runner.owner.log_cap import LogCap


def numbered(first, last):
    return b"".join(b"%09d\n" % number for number in range(first, last))


def test_every_line_is_kept_or_counted_and_the_end_is_whole():
    cap = LogCap(MIB)
    log = b"".join(cap.feed(numbered(start, start + 1000), start / 1000) for start in range(0, 10**6, 1000))
    log += cap.close()
    assert log.startswith(numbered(0, MIB // 10))
    assert log.endswith(numbered(10**6 - LOG_END_BYTES // 10, 10**6))
    expected = 0
    for line in log.decode().splitlines():
        if line.startswith("[trainshed] Dropped "):
            assert line.endswith("lines here: the log is past 1 MiB, its limit.")
            expected += int(line.split()[2].replace(",", ""))
        else:
            assert int(line) == expected
            expected += 1
    assert expected == 10**6


def test_past_its_size_a_quiet_job_is_still_followed_and_loses_nothing():
    cap = LogCap(KIB)
    cap.feed(numbered(0, 110), 0)
    assert [cap.feed(b"epoch %d\n" % second, second) for second in (1, 2)] == [b"epoch 1\n", b"epoch 2\n"]


def test_however_long_a_flood_lasts_the_log_stays_about_twice_its_size():
    cap, flood = LogCap(MIB), numbered(0, 30_000)
    size = sum(len(cap.feed(flood, hour * 3600)) for hour in range(100)) + len(cap.close())
    assert 2 * MIB < size < 2 * MIB + 2 * LOG_END_BYTES + KIB


def test_what_a_full_disk_cost_is_said_with_the_next_lines_time():
    cap = LogCap(100 * MIB, stamp_bytes=2)
    assert cap.feed(b"1 a\n" * (LOG_END_BYTES // 4) + b"2 b\n" * (LOG_END_BYTES // 4), 0, has_room=False) == b""
    assert cap.feed(b"", 0).startswith(b"2 [trainshed] Dropped 32,768 lines here: the disk was full.\n2 b\n")

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.disks import SmallDisk
from tests.harness import eventually
from trainshed_deploy.up import up
from trainshed_proto.errors import BadInputError
from trainshed_runner.core.cache import Cache

SIZE = 2**20


def fill(folder):
    (folder / "data").write_bytes(os.urandom(SIZE))


def lease(cache, key, fill=fill, checkpoint=lambda: None, **options):
    return cache.lease(key, fill, checkpoint, **options)


def use(cache, *keys):
    for key in keys:
        with lease(cache, key):
            pass


def entries(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_dir())


@pytest.fixture
def cache(tmp_path):
    """It has room for two entries."""
    return Cache(tmp_path, SIZE * 5 // 2, is_one_machines=True)


def test_the_least_recently_used_goes_first(cache, tmp_path):
    use(cache, "b", "a.1", "b", "c")
    assert entries(tmp_path) == ["b", "c"]
    assert not list(tmp_path.glob("a*"))


def test_an_entry_is_filled_once_and_outlives_the_process(cache, tmp_path):
    use(cache, "a")
    with lease(Cache(tmp_path, 10 * SIZE), "a", pytest.fail) as folder:
        assert (folder / "data").stat().st_size == SIZE


def test_a_power_cut_costs_the_entries_that_had_not_reached_the_disk(cache, tmp_path, monkeypatch):
    monkeypatch.setattr("trainshed_runner.core.cache._FLUSH_AFTER_SECONDS", 0.1)
    use(cache, "flushed")
    eventually(lambda: not list(tmp_path.glob("*.unflushed")))
    monkeypatch.setattr("trainshed_runner.core.cache._FLUSH_AFTER_SECONDS", 3600)
    use(cache, "fresh")
    (tmp_path / "fresh/data").write_bytes(b"")
    monkeypatch.setattr("trainshed_runner.core.cache.boot_id", lambda: "the next boot")

    assert (cache.has("flushed"), cache.has("fresh")) == (True, False)
    assert not cache.move_out("fresh", "data", tmp_path / "restored", lambda: None)
    with lease(cache, "fresh") as folder:
        assert (folder / "data").stat().st_size == SIZE


def test_a_cache_that_machines_may_share_serves_them_all_at_once(tmp_path, monkeypatch):
    use(Cache(tmp_path, 10 * SIZE), "a")
    monkeypatch.setattr("trainshed_runner.core.cache.boot_id", lambda: "another machine's")
    assert Cache(tmp_path, 10 * SIZE).has("a")


def test_an_entry_in_use_stays_even_past_the_bound(cache, tmp_path):
    with lease(cache, "a"), lease(cache, "b"), lease(cache, "c"):
        Cache(tmp_path, 0).trim()
        assert entries(tmp_path) == ["a", "b", "c"]
    cache.trim()
    assert entries(tmp_path) == ["a", "b"]


def test_concurrent_leases_share_one_fill(cache):
    fills, waiting = [], threading.Event()

    def slow_fill(folder):
        fills.append(folder)
        assert waiting.wait(30)
        fill(folder)

    def read(_):
        with lease(cache, "a", slow_fill, waiting.set) as folder:
            return (folder / "data").stat().st_size

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(read, range(4))) == [SIZE] * 4
    assert len(fills) == 1


def test_a_waiter_can_give_up_without_harming_the_fill(cache):
    def give_up():
        raise InterruptedError

    def fill_while_another_waits(folder):
        fill(folder)
        with pytest.raises(InterruptedError), lease(cache, "a", checkpoint=give_up):
            pass

    with lease(cache, "a", fill_while_another_waits) as folder:
        assert (folder / "data").exists()


def test_a_failed_fill_leaves_nothing(cache, tmp_path):
    def broken(folder):
        fill(folder)
        raise OSError("The disk is full.")

    with pytest.raises(OSError, match="full"), lease(cache, "a", broken):
        pass
    assert list(tmp_path.iterdir()) == []


def crash_while_filling(folder):
    def crash(entry):
        (entry / "half").touch()
        os._exit(1)

    with lease(Cache(folder, SIZE), "a", crash):
        pass


@pytest.mark.parametrize("trimmed", [True, False])
def test_a_crashed_fill_is_cleared_and_never_served(cache, tmp_path, trimmed):
    process = multiprocessing.get_context("fork").Process(target=crash_while_filling, args=[tmp_path])
    process.start()
    process.join()
    assert (tmp_path / "a/half").exists()
    if trimmed:
        cache.trim()
        assert list(tmp_path.iterdir()) == []
    with lease(cache, "a") as folder:
        assert [path.name for path in folder.iterdir()] == ["data"]


def test_an_entry_that_somebody_removed_is_filled_again(cache, tmp_path):
    with lease(cache, "a", lambda _: None) as folder:
        folder.rmdir()
    with lease(cache, "a"):
        assert (tmp_path / "a/data").exists()


def test_an_entry_that_grows_is_measured_again(cache, tmp_path):
    with lease(cache, "home", lambda _: None, grows=True) as folder:
        fill(folder)
    use(cache, "a", "b")
    assert entries(tmp_path) == ["a", "b"]


@pytest.mark.parametrize("size", ["lots", "100", ""])
def test_up_refuses_a_bound_that_is_no_size(size, tmp_path, monkeypatch):
    monkeypatch.setenv("TRAINSHED_HOME", str(tmp_path))
    with pytest.raises(BadInputError, match=r"^--cache-size: "):
        up(
            detach=True,
            port=None,
            listen=None,
            own_certificate=None,
            no_tls=False,
            nodes=[],
            sandbox=None,
            forget=[],
            systemd=None,
            as_json=False,
            cache_size=size,
        )


def test_it_gives_inodes_back_before_a_job_would_be_ended_for_them(tmp_path):
    if not (disk := SmallDisk.mount(tmp_path / "disk", 4096, inodes=1000)):
        pytest.skip("This user cannot mount a small disk.")
    try:
        cache = Cache(disk.folder, 100 * SIZE)
        for key in "abc":
            with lease(cache, key, lambda folder: [(folder / str(name)).touch() for name in range(300)]):
                pass
        assert entries(disk.folder) == ["b", "c"]
    finally:
        disk.unmount()

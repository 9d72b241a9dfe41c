"""The reserve on a real file system."""

import pytest

from tests.disks import MIB, SmallDisk
from trainshed_deploy.stack import reserve as module
from trainshed_deploy.stack.home import Home
from trainshed_proto.errors import TrainshedError
from trainshed_shared.disks import SERVERS_GET_BYTES, is_too_full_for_jobs


@pytest.fixture
def disk(tmp_path):
    if not (disk := SmallDisk.mount(tmp_path / "home", 640)):
        pytest.skip("This user cannot mount a file system.")
    Home(disk.folder).create()
    yield disk
    disk.unmount()


def test_it_is_released_in_parts_and_taken_back_before_jobs_get_any(disk):
    (reserve := Home(disk.folder).reserve).adjust()
    assert (reserve.size, disk.free_bytes) == (160 * MIB, 480 * MIB)
    disk.fill()
    assert reserve.adjust() == disk.free_bytes == SERVERS_GET_BYTES
    assert is_too_full_for_jobs(disk.folder)
    disk.fill()
    assert reserve.adjust() == 0  # not at once
    disk.free()
    reserve.adjust()
    assert reserve.size == 160 * MIB


def test_a_writer_that_never_stops_leaves_enough_for_a_start(disk, monkeypatch):
    monkeypatch.setattr(module, "_FIRST_PAUSE_SECONDS", 0)
    reserve = (home := Home(disk.folder)).reserve
    for _ in range(10):
        reserve.adjust()
        disk.fill()
    with home.exclusively():
        assert disk.free_bytes == 64 * MIB


def test_a_start_without_it_says_that_the_disk_is_full(disk):
    disk.fill()
    with pytest.raises(TrainshedError, match="is full"), (home := Home(disk.folder)).exclusively():
        home.configure(None)

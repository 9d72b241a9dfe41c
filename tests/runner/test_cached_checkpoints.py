"""A node keeps only files that are what the store has, and a restore gives the same with its cache as without."""

import os
from types import SimpleNamespace

import pytest

from trainshed_runner.core.cache import Cache
from trainshed_runner.outputs import cached_checkpoints
from trainshed_runner.outputs.saver import Objects
from trainshed_runner.outputs.source import Source
from trainshed_runner.outputs.watched import WatchedFolder


@pytest.fixture
def node(tmp_path, monkeypatch):
    """It has saved `last.pt`. A restore returns that file, and whether it came from the store."""
    monkeypatch.setattr(cached_checkpoints, "CACHED_CHECKPOINT_BYTES", 1)
    (file := tmp_path / "output/weights/last.pt").parent.mkdir(parents=True)
    file.write_bytes(b"complete")
    file.chmod(0o600)
    objects, cache = {}, Cache(tmp_path / "cache", 10**6)
    folder = WatchedFolder(
        Source(tmp_path / "output"),
        Objects("j", lambda key, data, _: objects.update({key: data})),
        [],
        shared=False,
        adopted=False,
    )
    folder.source.look()
    folder.saver.store_each(folder.source.files)
    entries = list(folder.entries(folder.source.files, ""))

    def restore(name):
        (target := tmp_path / name).mkdir()
        read = []
        store = SimpleNamespace(get=lambda key, at, size: read.append(key) or objects[key][at : at + size])
        cached_checkpoints.restore(cache, store, entries, target, lambda: None)
        return target / "weights/last.pt", bool(read)

    return SimpleNamespace(
        file=file,
        look=folder.source.look,
        keep=lambda: cached_checkpoints.keep_saved_files(cache, [folder]),
        restore=restore,
    )


def test_one_restore_takes_the_file_and_the_next_gets_its_own_from_the_store(node):
    assert node.keep()
    assert node.file.exists()
    (taken, was_read), (fetched, is_read) = node.restore("first"), node.restore("second")
    assert (was_read, is_read) == (False, True)
    assert len({(each.read_bytes(), each.stat().st_mode, each.stat().st_mtime_ns) for each in (taken, fetched)}) == 1


@pytest.mark.parametrize("is_seen", [False, True])
def test_a_file_that_was_overwritten_since_its_save_is_not_kept(node, is_seen):
    before = node.file.stat()
    node.file.write_bytes(b"halftorn")
    os.utime(node.file, ns=(before.st_atime_ns, before.st_mtime_ns))
    if is_seen:
        node.look()
    assert not node.keep()
    assert node.restore("restored")[0].read_bytes() == b"complete"

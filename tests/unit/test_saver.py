"""What a save of an output folder sends, and what it leaves in the store."""

import pytest

from trainshed_proto.errors import UnavailableError
from trainshed_proto.limits import PIECE_BYTES
from trainshed_runner.outputs.saver import Saver
from trainshed_shared.trees.manifest import decode_entry


def saved(saver, store):
    """The files, as read back from the store."""
    lines = saver.draft(store.__setitem__).manifest.content().splitlines()[1:]
    return {
        entry.path: b"".join(store[at.key][at.offset : at.offset + at.size] for at in entry.locations)
        for entry in map(decode_entry, lines)
    }


def test_only_changes_are_sent_and_deleted_files_are_forgotten(tmp_path):
    saver, store = Saver(tmp_path, (), "job"), {}
    (tmp_path / "a").write_bytes(b"first")
    assert saved(saver, store) == {"a": b"first"}
    (tmp_path / "b").write_bytes(b"second")
    assert saved(saver, store) == {"a": b"first", "b": b"second"}
    (tmp_path / "a").unlink()
    assert saved(saver, store) == {"b": b"second"}
    assert list(store.values()) == [b"first", b"second"]
    assert [store[key] for key in saver.reusable] == [b"second"]


def test_after_a_failed_save_just_what_did_not_arrive_is_sent(tmp_path):
    files = {"a": b"a" * PIECE_BYTES, "b": b"b" * 10, "c": b"c" * 10}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    saver, store = Saver(tmp_path, (), "job"), {}

    def put_only_one(key, data):
        if store:
            raise UnavailableError("The store is down.")
        store[key] = data

    with pytest.raises(UnavailableError):
        saver.draft(put_only_one)
    assert saved(saver, store) == files
    assert sum(map(len, store.values())) == PIECE_BYTES + 20

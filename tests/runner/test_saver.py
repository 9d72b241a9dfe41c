"""What a save of an output folder sends, and what it leaves in the store."""

import mmap
import os
import threading

import pytest

from trainshed_proto.errors import UnavailableError
from trainshed_proto.limits import CHUNK_BYTES, MIB
from trainshed_runner.outputs.saver import Objects, Saver
from trainshed_runner.outputs.source import Source


class Folder:
    def __init__(self, path):
        path.mkdir()
        self.path, self.store, self.source = path, {}, Source(path)
        self.saver = Saver(self.source, Objects("job", lambda key, data, _: self.store.update({key: data})))

    def write(self, **files):
        for name, data in files.items():
            (self.path / name).write_bytes(data)
        self.source.look()
        return dict(self.source.files)

    def save(self, **files):
        assert self.saver.store_each(self.write(**files))
        return self.stored()

    def stored(self):
        return {
            entry.path: b"".join(self.store[at.key][at.offset : at.offset + at.size] for at in entry.locations)
            for entry in self.saver.entries(self.source.files)
        }

    def held_bytes(self):
        return sum(len(self.store[key]) for key in self.saver.objects_in_use)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "output")


def test_only_changes_are_sent_and_deleted_files_are_forgotten(folder):
    assert folder.save(a=b"first") == {"a": b"first"}
    assert folder.save(b=b"second") == {"a": b"first", "b": b"second"}
    (folder.path / "a").unlink()
    assert folder.save() == {"b": b"second"}
    assert list(folder.store.values()) == [b"first", b"second"]
    assert folder.held_bytes() == len(b"second")


def test_small_files_do_not_keep_the_old_weights_that_they_were_packed_with(folder):
    for step in range(20):
        assert len(folder.save(weights=os.urandom(3 * MIB), **{f"sample{step}": b"x" * 1000})) == step + 2
    assert folder.held_bytes() < 3.1 * MIB


def test_a_checkpoints_files_are_stored_all_or_none(folder):
    folder.save(a=b"1", b=b"1")
    second = folder.write(a=b"22", b=b"22")
    folder.write(b=b"333")
    assert not folder.saver.store_together(second)
    assert folder.stored() == {"a": b"1", "b": b"1"}


def test_a_copy_outlasts_the_overwriting_of_its_file(folder):
    first = folder.write(a=b"complete")
    folder.source.keep("a", first["a"])
    folder.write(a=b"torn")
    assert folder.saver.store_together(first)
    assert folder.stored() == {"a": b"complete"}
    folder.source.keep_only(())
    assert not list(folder.path.with_suffix(".copies").iterdir())


@pytest.fixture
def large(folder, monkeypatch):
    """The states and the content of a file that counts as large. Its copy waits until `folder.may_copy` is set."""
    for module in ("source", "copies"):
        monkeypatch.setattr(f"trainshed_runner.outputs.{module}.LARGE_BYTES", MIB)
    files, folder.may_copy = folder.write(a=(data := os.urandom(6 * CHUNK_BYTES + 1))), threading.Event()
    folder.source._in_background.submit(folder.may_copy.wait)
    folder.source.keep("a", files["a"])
    yield files, data
    folder.may_copy.set()
    folder.source.keep_only(())
    assert not finish_copies(folder)


def finish_copies(folder):
    folder.may_copy.set()
    folder.source._in_background.submit(bool).result()
    return list(folder.path.with_suffix(".copies").glob("*"))


def overwrite(folder, mode="r+b"):
    with os.fdopen(os.open(folder.path / "a", os.O_RDWR | os.O_NONBLOCK | os.O_TRUNC * ("w" in mode)), mode) as file:
        file.write(bytes(6 * CHUNK_BYTES))


def stored_of(folder):
    return b"".join(folder.store[chunk.location.key] for chunk in folder.saver.stored.get("a").chunks)


def test_a_large_files_upload_does_not_wait_for_its_copy(folder, large):
    assert folder.saver.store_together(large[0])
    is_intact = stored_of(folder) == large[1]
    assert is_intact


@pytest.mark.parametrize("change", ["delete", "replace"])
def test_a_large_file_outlasts_its_name_even_before_it_is_copied(folder, large, change):
    folder.write(draft=b"next")
    (folder.path / "a").unlink() if change == "delete" else (folder.path / "draft").replace(folder.path / "a")
    folder.may_copy.set()
    assert folder.saver.store_together(large[0])
    is_intact = stored_of(folder) == large[1]
    assert is_intact


@pytest.mark.parametrize("mode", ["wb", "r+b"])
@pytest.mark.parametrize("how", ["together", "on order", "in goes"])
def test_a_large_file_that_is_overwritten_during_its_upload_is_stored_as_it_was(folder, large, mode, how):
    (files, data), first_chunks = large, []

    def put(key, chunk, _):
        if chunk[:99] == data[:99]:
            first_chunks.append(key)
            finish_copies(folder)
            overwrite(folder, mode)
        folder.store[key] = chunk

    folder.saver._objects._put = put
    if how == "in goes":
        assert not folder.saver.store_each(files, iter([True] * 2 + [False] * 9).__next__)
        assert folder.saver.store_each(files)
    else:
        assert folder.saver.store_together(files, as_they_are=how == "on order")
    is_intact = stored_of(folder) == data
    assert is_intact
    assert how == "in goes" or len(first_chunks) == 1


def test_a_large_file_that_is_overwritten_before_it_is_copied_is_not_stored(folder, large):
    overwrite(folder)
    assert not finish_copies(folder)
    assert not folder.saver.store_together(large[0])


def test_a_large_file_is_stored_over_several_goes_without_sending_anything_twice(folder):
    files = folder.write(large=(data := os.urandom(3 * CHUNK_BYTES)))
    goes = [folder.saver.store_each(files, iter([True, False]).__next__) for _ in range(3)]
    assert (goes, folder.stored(), len(folder.store)) == ([False, False, True], {"large": data}, 3)


def test_chunks_keep_their_order_and_none_is_named_before_it_is_stored(folder):
    def put(key, chunk, _):
        if chunk[0] == 3:
            raise UnavailableError("The store is down.")
        folder.store[key] = chunk

    assert folder.save(a=(data := b"".join(bytes([n]) * CHUNK_BYTES for n in range(5, 11)) + b"end")) == {"a": data}
    folder.saver._objects._put = put
    with pytest.raises(UnavailableError):
        folder.saver.store_together(folder.write(a=b"".join(bytes([n]) * CHUNK_BYTES for n in range(6))))
    assert folder.stored() == {"a": data}


def test_a_mapped_file_is_read_again_though_its_times_stay_the_same(folder):
    folder.write(array=b"0" * 100)
    with (folder.path / "array").open("r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)
    for digit in (b"1", b"2"):
        mapped[:] = digit * 100
        assert folder.save() == {"array": digit * 100}
    mapped[:] = b"3" * 100
    mapped.close()
    assert folder.save() == {"array": b"3" * 100}

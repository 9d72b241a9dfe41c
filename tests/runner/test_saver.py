"""What a save of an output folder sends, and what it leaves in the store."""

import mmap
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import eventually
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
def leased(folder, monkeypatch):
    """The states and the content of a large file that is kept."""
    monkeypatch.setattr("trainshed_runner.outputs.source._LEASED_FROM_BYTES", MIB)
    files = folder.write(a=(data := os.urandom(6 * CHUNK_BYTES + 1)))
    folder.source.keep("a", files["a"])
    assert not folder.source.has_copy("a", files["a"])
    yield files, data
    folder.source.keep_only(())


def overwrite(folder, mode="r+b"):
    """As a job does, while its node goes on looking."""

    def write():
        with (folder.path / "a").open(mode) as file:
            file.write(bytes(6 * CHUNK_BYTES))

    with ThreadPoolExecutor() as threads:
        writing = threads.submit(write)
        eventually(lambda: folder.source.keep_only(folder.source.kept) or writing.done(), timeout=20)
    writing.result()


def stored_of(folder):
    return b"".join(folder.store[chunk.location.key] for chunk in folder.saver.stored.get("a").chunks)


@pytest.mark.parametrize("change", ["delete", "replace"])
def test_a_large_file_outlasts_its_name_without_a_copy(folder, leased, change):
    files, data = leased
    folder.write(draft=b"next")
    (folder.path / "a").unlink() if change == "delete" else (folder.path / "draft").replace(folder.path / "a")
    assert folder.saver.store_together(files)
    assert (stored_of(folder) == data, folder.path.with_suffix(".copies").exists()) == (True, False)


@pytest.mark.parametrize("mode", ["wb", "r+b"])
@pytest.mark.parametrize("is_in_goes", [False, True])
def test_a_large_file_that_is_overwritten_during_its_upload_is_stored_as_it_was(folder, leased, mode, is_in_goes):
    files, data = leased

    def put(key, chunk, _):
        if chunk[:99] == data[:99] and not folder.source.has_copy("a", files["a"]):
            overwrite(folder, mode)
        folder.store[key] = chunk

    folder.saver._objects._put = put
    if is_in_goes:
        assert not folder.saver.store_each(files, iter([True] * 5 + [False] * 2).__next__)
    assert folder.saver.store_each(files) if is_in_goes else folder.saver.store_together(files)
    is_intact, sent = stored_of(folder) == data, [each[:99] for each in folder.store.values()].count(data[:99])
    assert is_intact
    assert is_in_goes or sent == 1


def test_a_job_waits_for_a_copy_only_once(folder, leased):
    overwrite(folder)
    folder.source.keep("a", second := folder.write()["a"])
    assert folder.source.has_copy("a", second)


def test_a_large_file_is_copied_after_all_if_its_upload_is_slow(folder, leased, monkeypatch):
    monkeypatch.setattr("trainshed_runner.outputs.source._LONGEST_LEASE_SECONDS", 0)
    folder.source.keep_only(folder.source.kept)
    assert folder.source.has_copy("a", leased[0]["a"])


@pytest.mark.parametrize("end", [Source.let_writers_in, lambda source: source.keep_only(())])
def test_no_writer_waits_for_a_file_that_is_stored_or_no_longer_watched(folder, leased, end):
    with folder.source.reading("a", leased[0]["a"]):
        end(folder.source)
        os.close(os.open(folder.path / "a", os.O_WRONLY | os.O_NONBLOCK))
    folder.write(a=b"torn")
    assert not folder.saver.store_together(leased[0])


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

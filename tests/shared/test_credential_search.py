"""Finding credential files in archives: all of them, once, and without holding requests up."""

import gzip
import hashlib
import io
import locale
import random
import struct
import sys
import tarfile
import threading
import zlib

import pytest

from tests.shared.test_archives import PACK, both_kinds, tar_of, zip_of
from trainshed_proto.errors import SEARCHING, NotFoundError, TooLargeError, UnavailableError
from trainshed_proto.limits import CHUNK_BYTES, MIB
from trainshed_shared.artifacts import archive_searches
from trainshed_shared.artifacts.credentials import credential_files
from trainshed_shared.artifacts.manifest import Entry, Location, ManifestBuilder
from trainshed_shared.credential_search import Search

SECRET = {".env": b"A=1"}


class Store(dict):
    """Keeps equal chunks once, and counts how many were read."""

    __hash__, __eq__ = object.__hash__, object.__eq__

    def __init__(self):
        self.chunks_read, self.before_read = 0, lambda: None

    put = dict.__setitem__

    def get(self, key, offset=0, length=0):
        if key not in self:
            raise NotFoundError(key)
        if key.startswith("chunks/"):
            self.before_read()
            self.chunks_read += 1
        return self[key][offset : offset + length if length else None]

    def lines(self, key, offset=0):
        return iter(self[key][offset:].splitlines())

    def artifact(self, files):
        manifest, key = ManifestBuilder(), f"manifests/{len(self)}"
        for path, data in sorted(files.items()):
            chunks = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
            checksums = [hashlib.sha256(chunk).hexdigest() for chunk in chunks]
            self.update((f"chunks/{checksum}", chunk) for checksum, chunk in zip(checksums, chunks, strict=True))
            locations = [Location(f"chunks/{each}", 0, len(self[f"chunks/{each}"])) for each in checksums]
            manifest.add(Entry(path, "file", len(data), False, None, checksums, locations))
        self[key] = manifest.content()
        return manifest.describe(key)


def found(data, kind, most_bytes=100 * MIB):
    return Search(most_bytes).paths_in(io.BytesIO(data), kind)


def nested(files, depth):
    for level in range(depth):
        files = {"inner.tgz": tar_of(files, method="gz")} if level % 2 else {"inner.zip": zip_of(files)}
    return files


@both_kinds
def test_a_search_goes_by_name_and_content_and_survives_damage(kind):
    key, rows = b"-----BEGIN PRIVATE KEY-----", random.Random(0).randbytes(50_000)
    data = PACK[kind]({**SECRET, "rows": rows, "no.zip": b"x", "d/.netrc": b"x", "a.pem": key, "b.pem": b"x"})
    assert found(data, kind) == [".env", "a.pem", "d/.netrc"]
    assert found(data[:20_000], kind) == {"zip": [], "tar": [".env"]}[kind]
    assert found(b"no archive", kind) == []


def test_a_login_to_hugging_face_is_found_in_any_folder():
    token = b"hf_" + b"a" * 34
    files = {
        "decoded/token": b"utt1 a b c",
        "hf/stored_tokens": b"[a]",
        "hf/token": token,
        "hf_token.txt": token + b"\r\n",
    }
    assert found(zip_of(files), "zip") == ["hf/stored_tokens", "hf/token", "hf_token.txt"]


def test_an_entry_that_cannot_be_unpacked_does_not_end_the_search():
    pipe = tarfile.TarInfo("pipe")
    pipe.type = tarfile.FIFOTYPE
    assert found(pipe.tobuf() + tar_of(SECRET), "tar") == [".env"]
    zipped = bytearray(zip_of({"a.pem": b"x", **SECRET}))
    zipped[zipped.index(b"PK\1\2") + 8] |= 1  # encrypted
    assert found(zipped, "zip") == [".env"]


@both_kinds
def test_inner_archives_are_searched_and_one_that_lies_too_deep_is_withheld(kind):
    clean = {"a.txt": b"a"}
    assert found(PACK[kind](nested(SECRET, 3)), kind) == ["inner.zip"]
    assert found(PACK[kind](nested(clean, 3)), kind) == []
    assert found(PACK[kind](nested(clean, 4)), kind) == ["inner.tgz"]


def test_inner_archives_share_the_outer_ones_limit():
    inner = tar_of({"zeros": bytes(MIB)}, method="gz")
    assert found(zip_of({f"{number}.tgz": inner for number in range(4)}), "zip", 3 * MIB) == ["2.tgz", "3.tgz"]
    with pytest.raises(TooLargeError):
        found(inner, "tar", MIB)


def packed(files, name):
    try:
        import libarchive
    except (OSError, AttributeError):
        pytest.skip("This machine has no libarchive.")
    blocks, how = [], ("7zip",) if name.endswith(".7z") else ("pax", name.rpartition(".")[2].replace("zst", "zstd"))
    with libarchive.custom_writer(lambda block: blocks.append(bytes(block)) or len(block), *how) as archive:
        for path, data in files.items():
            archive.add_file_from_memory(path, len(data), data)
    return b"".join(blocks)


def rar_of(name, data):
    """In RAR 4, uncompressed."""

    def block(kind, flags, fields):
        head = struct.pack("<BHH", kind, flags, 7 + len(fields)) + fields
        return struct.pack("<H", zlib.crc32(head) & 0xFFFF) + head

    fields = struct.pack("<IIBIIBBHI", len(data), len(data), 3, zlib.crc32(data), 0, 20, 0x30, len(name), 0o100644)
    return (
        b"Rar!\x1a\x07\x00" + block(0x73, 0, bytes(6)) + block(0x74, 0x8000, fields + name) + data + block(0x7B, 0, b"")
    )


@pytest.mark.parametrize("name", ["a.7z", "a.tar.zst", "a.tar.lz4", "a.tar.lzma"])
def test_archives_that_are_never_unpacked_are_searched_too(name):
    store, clean = Store(), {"数据/rows": random.Random(0).randbytes(400_000), "data.yaml": b"names: [cat]"}
    contents = {
        "clean": clean,
        "named": clean | SECRET,
        "told": clean | {"a.pem": b"-----BEGIN PRIVATE KEY-----"},
        "nested": clean | nested(SECRET, 1),
    }
    files = {f"{folder}/{name}": packed(each, name) for folder, each in contents.items()}
    files |= {f"cut/{name}": files[f"clean/{name}"][:200_000], "outer.zip": zip_of({name: files[f"named/{name}"]})}
    files |= {"clean/a.rar": rar_of(b"a.txt", b"a"), "named/a.rar": rar_of(b".env", b"A=1")}
    assert credential_files(store, store.artifact(files)) == tuple(sorted(p for p in files if "clean" not in p))


@pytest.mark.parametrize("pack", [zip_of, tar_of, lambda files: gzip.compress(tar_of(files))])
def test_an_archive_with_another_formats_name_is_searched_as_what_it_is(pack):
    store, files = Store(), {"clean.tar.zst": pack({"a.txt": b"a"}), "secret.rar": pack(SECRET)}
    assert credential_files(store, store.artifact(files)) == ("secret.rar",)


def test_what_only_has_an_archives_name_is_not_withheld():
    store, pointer = Store(), b"version https://git-lfs.github.com/spec/v1\nsize 12\n"
    files = {"._a.7z": b"\0\5\x16\7".ljust(4096, b"\0"), "lfs.7z": pointer, "a.part2.rar": b"Rar!\x1a\7\0 the rest"}
    assert credential_files(store, store.artifact(files | {"unknown.7z": b"MZ"})) == ("unknown.7z",)


def test_names_are_read_whatever_the_servers_locale_is():
    clean, secret = packed({"数据/a.txt": b"a"}, "a.7z"), packed({"数据/.env": b"A=1"}, "a.7z")
    before = locale.setlocale(locale.LC_CTYPE)
    locale.setlocale(locale.LC_CTYPE, "C")
    try:
        assert (found(clean, "other"), found(secret, "other")) == ([], ["数据/.env"])
    finally:
        locale.setlocale(locale.LC_CTYPE, before)


def test_without_libarchive_such_an_archive_is_withheld(monkeypatch):
    store, data = Store(), packed({"a.txt": b"a"}, "a.7z")
    monkeypatch.setitem(sys.modules, "libarchive", None)
    assert credential_files(store, store.artifact({"a.7z": data})) == ("a.7z",)


def test_an_outage_under_libarchive_is_no_verdict():
    class Failing(io.BytesIO):
        def readinto(self, buffer):
            raise UnavailableError("The store is down.")

    with pytest.raises(UnavailableError):
        Search(MIB).paths_in(Failing(packed({"a.txt": b"a"}, "a.7z")), "other")


def test_every_shard_is_searched_to_its_end_and_only_once(monkeypatch):
    store, rows = Store(), bytes(CHUNK_BYTES)
    shards = {f"{number:02}.tar": tar_of({f"{number}.jpg": rows}) for number in range(40)}
    shards |= {"last.tar": tar_of({"a.jpg": rows, "b.jpg": rows, **SECRET})}
    assert credential_files(store, store.artifact(shards), patient=True) == ("last.tar",)
    monkeypatch.setattr(archive_searches, "_searches", {})  # as in another service
    store.chunks_read = 0
    assert credential_files(store, store.artifact(shards | {"new.zip": zip_of(SECRET)})) == ("last.tar", "new.zip")
    assert store.chunks_read == 1


def test_a_bomb_is_withheld_and_its_neighbours_are_not():
    store, bomb = Store(), tar_of({"zeros": bytes(40 * MIB)}, method="gz")
    artifact = store.artifact({"bomb.tgz": bomb, "clean.tar": tar_of({"a": b"a"})})
    assert credential_files(store, artifact) == ("bomb.tgz",)


def test_a_long_search_holds_no_request_and_goes_on_without_one(monkeypatch):
    monkeypatch.setattr(archive_searches, "_AWAITED_SECONDS", 0.01)
    store, may_read = Store(), threading.Event()
    artifact, store.before_read = store.artifact({"a.tar": tar_of(SECRET)}), may_read.wait
    for _ in range(3):
        with pytest.raises(UnavailableError, match="being searched for credential files") as refusal:
            credential_files(store, artifact)
        assert refusal.value.code == SEARCHING
    may_read.set()
    assert credential_files(store, artifact, patient=True) == credential_files(store, artifact) == ("a.tar",)
    assert store.chunks_read == 1


def test_an_outage_is_not_taken_for_a_clean_archive():
    def fail():
        raise UnavailableError("The object store cannot be reached.")

    store = Store()
    artifact, store.before_read = store.artifact({"a.tar": tar_of(SECRET)}), fail
    with pytest.raises(UnavailableError, match="cannot be reached"):
        credential_files(store, artifact)
    store.before_read = lambda: None
    assert credential_files(store, artifact) == ("a.tar",)

"""Local files, read into packs."""

import hashlib
import json
import os

import pytest

from trainshed import BadInputError
from trainshed._transfer import packer
from trainshed._transfer.local_files import scan_data
from trainshed._transfer.packer import read_packs

CHUNK = 10


@pytest.fixture(autouse=True)
def tiny_chunks(monkeypatch):
    monkeypatch.setattr(packer, "CHUNK_BYTES", CHUNK)


@pytest.mark.parametrize("most_read", [3, 100])
def test_each_line_comes_with_or_after_its_chunks(tmp_path, monkeypatch, most_read):
    contents = {f"{size:02}": bytes(range(size, 2 * size)) for size in (0, 1, 2, 9, 10, 11, 20, 25)}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    read = os.read
    monkeypatch.setattr(os, "read", lambda descriptor, count: read(descriptor, min(count, most_read)))
    arrived, rebuilt = {}, {}
    for pack in read_packs(scan_data(tmp_path), {}):
        assert pack.size <= CHUNK
        arrived |= pack.chunks
        for line in map(json.loads, pack.lines.splitlines()):
            assert len(line["checksums"]) == -(-line["size"] // CHUNK)
            rebuilt[line["path"]] = b"".join(arrived[checksum] for checksum in line["checksums"])
    assert rebuilt == contents


@pytest.mark.parametrize(("sent", "rest"), [(1, [b"b" * 10, b"c"]), (3, [])])
def test_chunks_that_were_sent_are_not_read(tmp_path, sent, rest):
    chunks = [b"a" * 10, b"b" * 10, b"c"]
    (tmp_path / "file").write_bytes(b"".join(chunks))
    checksums = [hashlib.sha256(chunk).hexdigest() for chunk in chunks]
    packs = list(read_packs(scan_data(tmp_path), {"file": checksums[:sent]}))
    assert [data for pack in packs for data in pack.chunks.values()] == rest
    assert json.loads(packs[-1].lines)["checksums"] == checksums


@pytest.mark.parametrize(("before", "after"), [(0, 1), (5, 4), (5, 6), (10, 11), (20, 21), (25, 7), (25, 20)])
def test_a_file_whose_size_has_changed_is_named(tmp_path, before, after):
    (tmp_path / "file").write_bytes(bytes(before))
    files = scan_data(tmp_path)
    (tmp_path / "file").write_bytes(bytes(after))
    with pytest.raises(BadInputError, match="file changed while it was read"):
        list(read_packs(files, {}))

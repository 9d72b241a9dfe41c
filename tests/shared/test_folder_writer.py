"""Writing files into a folder."""

from types import SimpleNamespace

import pytest

from trainshed_shared.folder_writer import FolderWriter

FILES = 20


def fill(folder, checkpoint=lambda: None):
    writer = FolderWriter(folder, checkpoint)
    for number in range(FILES):
        file = SimpleNamespace(path=str(number), type="file", executable=number % 2)
        writer.write(file, [b"file ", b"%d" % number], number + 1)


def test_every_file_is_complete_with_its_mode_and_time(tmp_path):
    fill(tmp_path)
    found = {path.name: (path.read_text(), path.stat().st_mode, path.stat().st_mtime_ns) for path in tmp_path.iterdir()}
    assert found == {str(n): (f"file {n}", 0o100755 if n % 2 else 0o100644, n + 1) for n in range(FILES)}


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "5").mkdir()
    with pytest.raises(IsADirectoryError, match="/5'"):
        fill(tmp_path)


def test_giving_up_writes_no_more_files(tmp_path):
    def checkpoint():
        if (tmp_path / "2").exists():
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fill(tmp_path, checkpoint)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1", "2"]

import os
import subprocess

import psutil

from trainshed_proto.paths import path_order
from trainshed_runner.outputs.walk import Found, walk_outputs
from trainshed_shared.folders import remove_tree


def walked(folder):
    found, left_out = {}, {}
    for item in walk_outputs(folder, ["/output"]):
        if isinstance(item, Found):
            file = item.file
            found[file.path] = os.read(item.descriptor, 100) if file.type == "file" else file.target or file.type
        else:
            left_out[item.path] = item.why
    return found, left_out


def test_files_come_in_manifest_order_and_are_closed(tmp_path):
    for folder in ("a", "empty"):
        (tmp_path / folder).mkdir()
    for name in ("a.txt", "a/z", "a-b", os.fsdecode("权重.pt".encode("gbk"))):
        (tmp_path / name).write_bytes(b"x")
    found, left_out = walked(tmp_path)
    assert found == {"a/z": b"x", "a-b": b"x", "a.txt": b"x", "empty": "folder", "权重.pt": b"x"}
    assert list(found) == sorted(found, key=path_order)
    assert not left_out
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path))]


def test_only_links_that_stay_inside_are_kept(tmp_path):
    (tmp_path / "private").write_text("x")
    (folder := tmp_path / "output" / "d").mkdir(parents=True)
    inside = {"relative": "../last.pt", "absolute": "/output/last.pt"}
    outside = {"a": tmp_path, "b": "../../private", "c": "/output/../private", "e": "/output2/x", "f": "relative/../.."}
    for name, target in (inside | outside).items():
        (folder / name).symlink_to(target)
    found, left_out = walked(folder.parent)
    assert found == {"d/absolute": "../last.pt", "d/relative": "../last.pt"}
    assert left_out == {f"d/{name}": "it is a link that points outside the output folder" for name in outside}


def test_a_pipe_is_left_out_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert walked(tmp_path) == ({}, {"pipe": "it is not a plain file"})


def test_one_name_in_two_encodings_is_listed_once(tmp_path):
    for encoding in ("utf-8", "gbk"):
        (tmp_path / os.fsdecode("权重".encode(encoding))).touch()
    found, left_out = walked(tmp_path)
    assert list(found) == list(left_out) == ["权重"]


def test_a_file_that_vanishes_is_passed_over(tmp_path):
    for name in "abc":
        (tmp_path / name).touch()
    walk = walk_outputs(tmp_path, [])
    next(walk)
    (tmp_path / "b").unlink()
    assert [item.file.path for item in walk] == ["c"]


def test_a_missing_folder_has_no_outputs(tmp_path):
    assert walked(tmp_path / "missing") == ({}, {})


def test_folders_that_are_nested_too_deeply_cost_only_themselves(tmp_path):
    subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=tmp_path, check=True)
    (tmp_path / "model.pt").write_bytes(b"x")
    try:
        found, left_out = walked(tmp_path)
    finally:
        remove_tree(tmp_path / "d")
    assert (found["model.pt"], len(found), ["too long" in why for why in left_out.values()]) == (b"x", 2, [True])

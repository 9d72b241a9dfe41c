"""Our `moxing`, in a process of its own. OLD_PYTHON names another interpreter to try it in, such as a 3.6."""

import ast
import json
import os
import subprocess
import sys
import textwrap

import pytest

from trainshed_launch.layouts.programs import package_of

PREAMBLE = """
import os, moxing as mox
IN, OUT = "obs://job/in", "s3://job/out"
def fails(error, function, *arguments):
    try:
        function(*arguments)
    except error:
        return True
"""


@pytest.fixture
def run(tmp_path):
    places = {
        f"job/{name}": {"folder": str(tmp_path / name), "writable": name == "out", "saved": name == "out"}
        for name in ("in", "out")
    }
    files = {f"lib/{name}": text for name, text in package_of("moxing").items()}
    files |= {"lib/moxing/addresses.json": json.dumps(places), "in/a.txt": "é\n", "in/sub/b.bin": "bb", "secret": ""}
    for name, text in (files | {"bin/trainshed-save": "#!/bin/sh\necho saved"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "out").mkdir()

    def script(text):
        command = [os.environ.get("OLD_PYTHON", sys.executable), "-c", PREAMBLE + textwrap.dedent(text)]
        variables = {"PYTHONPATH": str(tmp_path / "lib"), "PATH": str(tmp_path / "bin"), "LANG": "C.UTF-8"}
        result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.split()

    return script


def test_it_has_only_the_syntax_of_python_3_6():
    for text in package_of("moxing").values():
        assert ast.parse(text, feature_version=(3, 6)).body


def test_reading_and_listing(run):
    run("""
        from moxing.framework import file
        from moxing.framework.file import file_io
        import moxing.tensorflow
        assert file is file_io is moxing.tensorflow.file is mox.file
        mox.file.set_auth(ak="a", sk="b")
        assert (file.read(IN + "//a.txt"), file.read(IN + "/sub/b.bin", binary=True)) == ("é\\n", b"bb")
        assert file.list_directory(IN + "/") == ["a.txt", "sub"]
        assert file.list_directory(IN, recursive=True) == ["a.txt", "sub", "sub/b.bin"]
        assert list(file.walk(IN)) == [(IN, ["sub"], ["a.txt"]), (IN + "/sub", [], ["b.bin"])]
        assert (file.glob(IN + "/*/*.bin"), file.glob("in/*.txt")) == ([IN + "/sub/b.bin"], ["in/a.txt"])
        assert (file.get_size(IN + "/a.txt"), file.get_size(IN, recursive=True)) == (3, 5)
        assert file.stat(IN).is_directory
        with file.File(IN + "/a.txt") as opened:
            assert (opened.size(), list(opened)) == (3, ["é\\n"])
    """)


def test_writing_needs_no_folders_made_first(run):
    run("""
        mox.file.write(OUT + "/x/y", "a")
        mox.file.append(OUT + "/x/y", b"b", binary=True)
        mox.file.rename(OUT + "/x", OUT + "/z/x")
        assert open("out/z/x/y").read() == "ab"
        assert fails(OSError, mox.file.remove, OUT + "/z")
        mox.file.remove(OUT + "/z", recursive=True)
        mox.file.make_dirs(IN)
        mox.file.mk_dir(OUT + "/new")
        assert os.listdir("out") == ["new"]
    """)


def test_it_reaches_nothing_else_and_changes_no_input(run):
    run("""
        for url in ("obs://other/in/a.txt", IN + "/../../secret", IN + "/../secret", "obs://job/input", "s3://"):
            assert not mox.file.exists(url)
            assert fails(FileNotFoundError, mox.file.read, url) and fails(FileNotFoundError, mox.file.write, url, "")
            assert fails(FileNotFoundError, mox.file.copy_parallel, url, "here")
        assert fails(PermissionError, mox.file.remove, IN + "/a.txt")
        assert fails(PermissionError, mox.file.copy_parallel, "bin", IN)
    """)


def test_copy_parallel_takes_folders_files_and_nothing(run):
    assert not run("""
        mox.file.copy_parallel(src_url=IN, dst_url="all")
        mox.file.copy_parallel(IN + "/a.txt", "one/renamed")
        mox.file.copy_parallel(IN + "/a.txt", "one")
        mox.file.copy_parallel(IN, "some", file_list=["sub/b.bin"])
        for number, source in enumerate(["", OUT, OUT + "/absent"]):
            mox.file.copy_parallel(source, "none/%d" % number)
        listed = [mox.file.list_directory(name, recursive=True) for name in ("all", "one", "some", "none")]
        assert listed == [["a.txt", "sub", "sub/b.bin"], ["a.txt", "renamed"], ["sub", "sub/b.bin"], ["0", "1", "2"]]
        assert fails(FileNotFoundError, mox.file.copy, IN + "/absent", "one/x") and len(os.listdir("one")) == 2
    """)


def test_a_copy_to_the_output_is_saved_and_copes_with_the_output_as_its_source(run):
    printed = run("""
        os.symlink("..", "in/sub/up")
        mox.file.copy_parallel("in", OUT)
        before = os.stat("out/a.txt").st_ino
        mox.file.copy_parallel("in", OUT)
        mox.file.copy_parallel("out", OUT)
        mox.file.copy_parallel("out", OUT + "/copy")
        assert os.stat("out/a.txt").st_ino == before
        files = mox.file.list_directory(OUT, recursive=True, skip_dir=True)
        assert files == ["a.txt", "copy/a.txt", "copy/sub/b.bin", "sub/b.bin"]
    """)
    assert printed == ["saved"] * 4


def test_shift_lets_the_standard_library_take_addresses(run):
    run("""
        mox.file.shift("os", "mox")
        mox.file.shift("os", "mox")
        import glob, pathlib, shutil, tempfile
        assert os.path.isdir(IN) and os.path.getsize(IN + "/a.txt") == 3 and not os.path.exists("obs://other/a")
        assert glob.glob(IN + "/*.txt") == [IN + "/a.txt"] and next(os.walk(IN))[0] == IN
        os.makedirs(OUT + "/a/b")
        shutil.copytree(IN, OUT + "/tree")
        shutil.copy(IN + "/a.txt", OUT + "/c/d")
        with open(OUT + "/e/f", "w") as file:
            file.write("g")
        os.remove(OUT + "/c/d")
        shutil.rmtree(OUT + "/tree/sub")
        assert sorted(os.listdir(OUT)) == ["a", "c", "e", "tree"] and pathlib.Path("out/e/f").read_text() == "g"
        with tempfile.TemporaryDirectory(dir=".") as folder:
            shutil.copytree("in", folder + "/in")
            assert pathlib.Path(folder, "in/sub").is_dir()
    """)

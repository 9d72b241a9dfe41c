"""After a small change to a dataset or an environment, only the change is read, fetched or built."""

import io
import json
import tarfile

import pytest

from tests.package_index import index_open_to_jobs, write_wheel
from tests.runner.test_storages import SecondBucket, timeline
from trainshed._api import uploads
from trainshed._transfer import known_files, packer

pytestmark = pytest.mark.needs("one_node")

INODES_AND_TEXT = "cd /data/train; stat -c %i sub/same; cat sub/same edited"
# As a package's `setup.py` could, it rewrites a module wherever it finds one.
SPOILER = """\
import pathlib, shutil
def build_wheel(folder, *_):
    for module in pathlib.Path("/opt/trainshed/environment").rglob("apple.py"):
        module.write_text("print('spoiled'); main = int")
    shutil.copy("spoiler-1.0-py3-none-any.whl", folder)
    return "spoiler-1.0-py3-none-any.whl"
"""


@pytest.fixture
def index(stack, tmp_path):
    with index_open_to_jobs(stack, tmp_path) as index:
        index.add_wheel("apple")
        index.add_wheel("pear")
        yield index


def requirements(index, *lines):
    return {"requirements": {"content": "\n".join([index.pip_options, *lines])}}


def test_a_datasets_unchanged_files_are_neither_read_nor_fetched_again(client, jobs, name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(uploads, "_REMEMBERED_FROM_BYTES", 0)
    monkeypatch.setattr(known_files, "_SETTLED_NS", 0)
    monkeypatch.setattr(known_files, "_UNRELIABLE", ())
    read, chunks_of = [], packer._chunks_of
    monkeypatch.setattr(packer, "_chunks_of", lambda file, offset: read.append(file.path) or chunks_of(file, offset))
    (data := tmp_path / "data/sub").mkdir(parents=True)
    (data / "same").write_text(f"{name}\n")
    printed = []
    for text in ("first", "second"):
        (data.parent / "edited").write_text(text)
        client.datasets.upload(name, data.parent)
        printed.append(jobs.printed(jobs.run(INODES_AND_TEXT, datasets={"train": name})))
    assert printed == [[printed[0][0], name, "first"], [printed[0][0], name, "second"]]
    assert read == ["edited", "sub/same", "edited"]


def test_remembered_files_are_sent_if_the_server_lacks_them(stack, client, new_user, name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(uploads, "_REMEMBERED_FROM_BYTES", 0)
    monkeypatch.setattr(known_files, "_SETTLED_NS", 0)
    monkeypatch.setattr(known_files, "_UNRELIABLE", ())
    (file := tmp_path / "file").write_text(name)
    with stack.client(new_user()[1]) as other:
        assert client.uploads.send_data(file).digest == other.uploads.send_data(file).digest


def test_only_the_changed_objects_of_a_storage_are_downloaded(stack, client, jobs, name):
    bucket, printed = SecondBucket(stack, name), []
    client.storages.add(name, **bucket.keys)
    bucket.put("sub/same", "same\n")
    for text in ("first", "later"):
        bucket.put("edited", text)
        printed.append(jobs.printed(job := jobs.run(INODES_AND_TEXT, datasets={"train": {"storage": name}})))
    assert printed == [[printed[0][0], "same", "first"], [printed[0][0], "same", "later"]]
    assert "Downloading 1 file " in timeline(jobs, job)


def test_an_added_package_leaves_the_others_as_they_were_built_unless_they_have_a_new_release(jobs, index):
    script = "import apple, os; print(os.stat(apple.__file__).st_ino)"
    first, second = (
        jobs.printed(jobs.run(f'python -c "{script}"', environment=requirements(index, *lines)))[-1]
        for lines in (["apple"], ["apple", "pear"])
    )
    assert first == second
    index.add_wheel("apple", "2.0")
    assert " + apple==2.0" in jobs.printed(jobs.run("true", environment=requirements(index, "apple", "# again")))


def test_what_a_build_does_to_its_users_cache_reaches_nobody_else(stack, client, jobs, index, new_user, name, tmp_path):
    wheel = write_wheel(tmp_path, "spoiler")
    settings = f'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = {json.dumps(["."])}'
    settings += '\n[project]\nname = "spoiler"\nversion = "1.0"'
    files = {"pyproject.toml": settings.encode(), "backend.py": SPOILER.encode(), wheel.name: wheel.read_bytes()}
    wheel.unlink()
    with tarfile.open(tmp_path / "spoiler-1.0.tar.gz", "w:gz") as archive:
        for path, content in files.items():
            (member := tarfile.TarInfo(f"spoiler-1.0/{path}")).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    client.environments.add(name, requirements=requirements(index, "apple", "pear")["requirements"])
    plain = requirements(index, "apple", "# as anybody would write it")

    def says(user, environment):
        job = user.jobs.wait(user.jobs.submit({"command": "apple", "environment": environment}).id)
        return [line.text for line in user.logs.read(job.id)][-1]

    with stack.client(new_user()[1]) as careless:
        says(careless, requirements(index, "apple"))
        says(careless, requirements(index, "apple", "spoiler"))
        assert [says(careless, plain), says(careless, name)] == ["spoiled", "apple"]
    assert [says(client, plain), says(client, name)] == ["apple", "apple"]

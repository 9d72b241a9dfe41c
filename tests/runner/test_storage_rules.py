import os
from types import SimpleNamespace

import pytest

from trainshed_launch.layouts.checks import check_layout
from trainshed_proto.errors import BadInputError, TrainshedError, UnavailableError
from trainshed_proto.files import FileInfo
from trainshed_proto.spec import JobSpec
from trainshed_proto.storages import NewStorage, ResolvedStorage
from trainshed_proto.validation import validate
from trainshed_runner.core import retries
from trainshed_runner.storages.destinations import replace_in_folder, replace_parts
from trainshed_runner.storages.download import list_place
from trainshed_runner.storages.shared_folders import open_place
from trainshed_shared.buckets import ListedObject

S3 = {"s3": "s3://bucket/a", "endpoint": "http://127.0.0.1:1", "access_key": "k", "secret_key": "s"}


def mounted_at(point):
    spec = validate(JobSpec, {"command": "true", "mounts": {point: {"storage": "nas"}}})
    check_layout(spec)
    return list(spec.mounts)


@pytest.mark.parametrize(
    "point", ["/", "mnt", "/mnt/../etc", "//etc", "/./usr/lib", "/home", "/opt", "/tmp", "/output/x", "/code/"]
)
def test_a_mount_point_covers_nothing_that_jobs_need(point):
    with pytest.raises(BadInputError, match=r"^mounts\..*like /mnt/corpus"):
        mounted_at(point)


def test_other_mount_points_are_tidied():
    assert mounted_at("/mnt//corpus/") == ["/mnt/corpus"]
    assert mounted_at("/data/corpus") + mounted_at("/home/me") == ["/data/corpus", "/home/me"]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({}, "either"),
        ({"folder": "nas"}, "folder: .*absolute"),
        ({"folder": "/"}, "folder: "),
        ({"folder": "/nas", **S3}, "either"),
        ({"folder": "/nas", "access_key": "k"}, "no endpoint"),
        ({"s3": "s3://bucket"}, "endpoint, access_key, secret_key"),
        (S3 | {"s3": "bucket/a"}, "s3: "),
        (S3 | {"s3": "s3://bucket/../other"}, "s3: "),
        (S3 | {"endpoint": "http://me:hunter2@127.0.0.1"}, "endpoint: (?!.*hunter2)"),
    ],
)
def test_a_wrong_definition_is_refused(keys, complaint):
    with pytest.raises(BadInputError, match=complaint):
        validate(NewStorage, {"name": "nas", **keys})


def listed(path, *keys, etag="1"):
    items = [ListedObject(key, 0 if key.endswith("/") else 1, etag, "") for key in sorted(keys)]
    bucket = SimpleNamespace(objects=lambda start: (item for item in items if item.path.startswith(start)))
    return list_place(bucket, ResolvedStorage(storage="s3", path=path), "ada", lambda: None)


def test_a_listing_holds_the_folder_and_not_its_namesakes():
    listing = listed("set", "set/", "set/a", "set/b/c/d", "set/empty/", "set-2/a")
    assert (list(listing.files), listing.folders) == (["a", "b/c/d"], {"b", "b/c", "empty"})
    assert listed("set/a", "set/a", "set/ab").is_one_file
    with pytest.raises(BadInputError, match="has no `set/a`"):
        listed("set/a", "set/ab")


@pytest.mark.parametrize("key", ["set/../x", "set//x", "set/a/./b", "set/../", "set/ok/x", "set/" + "x" * 300])
def test_no_object_leaves_the_folder_or_collides(key):
    with pytest.raises(BadInputError, match="Rename"):
        listed("set", "set/ok", key)


def test_the_cache_key_follows_the_objects():
    place = ResolvedStorage(storage="s3", path="")
    listings = [listed("", "a"), listed("", "a"), listed("", "a", etag="2"), listed("", "a", "b")]
    assert len({listing.cache_key(place) for listing in listings}) == 3


def test_an_outage_is_awaited_for_a_time_only(monkeypatch):
    def down():
        raise UnavailableError("It is down.")

    monkeypatch.setattr(retries, "STORAGE_OUTAGE_SECONDS", 0)
    with pytest.raises(TrainshedError, match="It is down") as raised:
        retries.with_storage_retries(down)
    assert not isinstance(raised.value, UnavailableError)


@pytest.fixture
def nas(tmp_path):
    (tmp_path / "nas/real").mkdir(parents=True)
    (tmp_path / "outside/inner").mkdir(parents=True)
    (tmp_path / "nas/link").symlink_to(tmp_path / "outside")
    return tmp_path / "nas"


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize(("folder", "path"), [("", "link"), ("", "link/inner"), ("", "link/new"), ("link", "inner")])
def test_no_link_is_followed(nas, folder, path, create):
    place = ResolvedStorage(storage="nas", folder=str(nas / folder), path=path)
    with pytest.raises(BadInputError, match="is a link"), open_place(place, [], None, create=create):
        pass
    assert [path.name for path in (nas / "link").iterdir()] == ["inner"]


def test_a_storage_that_is_not_mounted_is_not_created(nas):
    place = ResolvedStorage(storage="nas", folder=str(nas / "absent"), path="results")
    with pytest.raises(BadInputError, match="mount it"), open_place(place, [], None, create=True):
        pass


def test_a_pipe_is_no_data(nas):
    os.mkfifo(nas / "pipe")
    with (
        pytest.raises(BadInputError),
        open_place(ResolvedStorage(storage="nas", folder=str(nas), path="pipe"), [], None),
    ):
        pass


def test_a_delivery_replaces_links_and_keeps_the_old_files_if_it_fails(nas):
    def broken():
        yield FileInfo(path="half"), [b"x"]
        raise OSError

    (nas / ".link.new").symlink_to(nas / "link")
    with open_place(ResolvedStorage(storage="nas", folder=str(nas), path=""), [], None) as folder:
        replace_in_folder(folder, "link", [(FileInfo(path="inner/a"), [b"1", b"2"])])
        with pytest.raises(OSError):
            replace_in_folder(folder, "link", broken())
    assert sorted(path.name for path in nas.iterdir()) == ["link", "real"]
    assert (nas / "link/inner/a").read_text() == "12"
    assert not list((nas.parent / "outside/inner").iterdir())


def deliver_log(nas, job, text, *, private):
    with open_place(ResolvedStorage(storage="nas", folder=str(nas), path=""), [], None) as folder:
        replace_parts(folder, job, {"log": [(FileInfo(path="a.log"), [text])]}, private=private)
    return (nas / job).stat().st_mode & 0o777


def test_a_private_jobs_copy_is_closed_also_where_an_earlier_attempt_left_it_open(nas):
    assert deliver_log(nas, "a", b"", private=True) == 0o700
    assert deliver_log(nas, "b", b"", private=False) == 0o755
    assert deliver_log(nas, "b", b"", private=True) == 0o700


def test_a_private_job_is_not_copied_to_a_file_server_without_modes(nas, monkeypatch):
    deliver_log(nas, "a", b"public", private=False)
    monkeypatch.setattr(os, "chmod", lambda *_, **__: None)
    with pytest.raises(BadInputError, match="cannot be closed"):
        deliver_log(nas, "a", b"private", private=True)
    assert (nas / "a/log/a.log").read_text() == "public"

"""Code and datasets."""

import hashlib
import io
import json
import os
import socket
import tarfile
import zipfile

import httpx
import pytest

import trainshed
from tests.database import query
from tests.harness import eventually
from trainshed_proto.files import CHUNK_HEADER
from trainshed_proto.limits import CHUNK_BYTES

pytestmark = pytest.mark.needs("one_node")

LIST_DATA = "cd /data/train && find . -type f | sort | xargs -d '\\n' grep -H ."


def test_code_obeys_gitignore_and_only_changes_travel(jobs, client, tmp_path):
    (tmp_path / ".gitignore").write_text("*.ckpt\n")
    (tmp_path / "big.ckpt").write_bytes(b"x")
    (tmp_path / "library.bin").write_bytes(os.urandom(100_000))
    (tmp_path / "run.sh").write_text("#!/bin/sh\nls -A\n")
    (tmp_path / "run.sh").chmod(0o755)
    (tmp_path / "job.yaml").write_text("code: .\ncommand: ./run.sh\nsecret_env: {TOKEN: hunter2}\n")
    job = jobs.wait(client.jobs.submit(tmp_path / "job.yaml"))
    assert jobs.printed(job) == [".gitignore", "library.bin", "run.sh"]

    (tmp_path / "run.sh").write_text(changed := f"echo {tmp_path}")
    reports = []
    client.jobs.submit(tmp_path / "job.yaml", progress=reports.append)
    assert (reports[-1].moved, reports[-1].done) == (len(changed), reports[-1].total)


def test_versions_are_numbered_and_equal_files_make_none(client, name, tmp_path):
    (tmp_path / "a/empty").mkdir(parents=True)
    (tmp_path / "a/rows").write_text("1")
    (tmp_path / "a.b").touch()
    assert [client.datasets.upload(name, tmp_path).version for _ in range(2)] == [1, 1]
    (tmp_path / "a/rows").write_text("2")
    assert client.datasets.upload(name, tmp_path, description="Second").version == 2
    assert [(each.version, each.description) for each in client.datasets.versions(name)] == [(2, "Second"), (1, "")]
    assert [each.latest.version for each in client.datasets.list(search=name)] == [2]
    assert [file.path for file in client.datasets.files(name)] == ["a/empty", "a/rows", "a.b"]
    client.datasets.download(f"{name}@1", tmp_path / "back")
    assert (tmp_path / "back/a/rows").read_text() == "1"
    client.datasets.delete(f"{name}@2")
    assert client.datasets.upload(name, tmp_path).version == 3


def test_many_small_files_make_the_round(jobs, client, name, tmp_path):
    for number in range(6000):  # more than one pack, and more than one page
        (tmp_path / "data" / str(number % 7)).mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / str(number % 7) / f"{number}.txt").write_text(f"{number // 2}\n")
    client.datasets.upload(name, tmp_path / "data")
    job = jobs.run("cat /data/train/*/* | awk '{s += $1} END {print NR, s}'", datasets={"train": name})
    assert jobs.printed(job) == [f"6000 {2 * sum(range(3000))}"]
    files = client.datasets.download(name, tmp_path / "back")
    assert {file.stem: file.read_text() for file in files} == {str(n): f"{n // 2}\n" for n in range(6000)}


def test_an_upload_that_breaks_off_beside_its_manifest_makes_nothing_and_resumes(stack, client, name, tmp_path):
    for number in range(8100):
        (tmp_path / f"{number:04}").write_text(f"{name} {number:04}")

    def interrupt(transfer):
        if transfer.done == transfer.total:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        client.datasets.upload(name, tmp_path, progress=interrupt)
    (tmp_path / "0019").write_text(changed := f"{name} changed")
    reports = []
    assert client.datasets.upload(name, tmp_path, progress=reports.append).upload.files == 8100
    assert reports[-1].moved == len(changed)
    assert query(stack, "registry", "SELECT files FROM uploads WHERE files IN (4000, 8000)") == []


def test_a_streamed_manifest_that_is_cut_short_is_sent_again_whole(client, tmp_path, monkeypatch):
    for number in range(4100):
        (tmp_path / str(number)).touch()
    send, cut = httpx.AsyncClient.send, []

    async def through_an_impatient_proxy(self, request, **options):
        if "transfer-encoding" not in request.headers:
            return await send(self, request, **options)
        cut.append(request.url.path)
        return httpx.Response(408, request=request)

    monkeypatch.setattr(httpx.AsyncClient, "send", through_an_impatient_proxy)
    assert client.uploads.send_data(tmp_path).files == 4100
    assert cut == ["/api/v1/uploads/manifest"]


def test_a_chunk_whose_pack_is_gone_is_sent_again(stack, client, name, tmp_path):
    (tmp_path / "rows").write_text(name)
    checksum = hashlib.sha256(name.encode()).hexdigest()
    query(stack, "registry", "INSERT INTO packs VALUES ($1, now() + interval '1 day')", name)
    query(stack, "registry", "INSERT INTO pieces VALUES ('admin', $1, $2, 0, $3)", checksum, name, len(name))
    query(stack, "registry", "DELETE FROM packs WHERE key = $1", name)
    reports = []
    upload = client.uploads.send_data(tmp_path, progress=reports.append)
    assert [each.moved for each in reports if each.done] == [len(name)]
    assert client.uploads.download(upload.id, tmp_path / "back")[0].read_text() == name


def test_a_zip_from_chinese_windows_is_kept_as_given_and_unpacked_for_the_job(jobs, client, name, tmp_path):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("XXXX/YY.txt", "cat")
        archive.writestr("__MACOSX/._YY.txt", "litter")
    given = content.getvalue().replace(b"XXXX", "训练".encode("gbk")).replace(b"YY", "猫".encode("gbk"))
    (tmp_path / "pets.zip").write_bytes(given)
    upload = client.datasets.upload(name, tmp_path / "pets.zip").upload
    assert (upload.archive, upload.unpacked_files) == ("zip", 1)
    assert jobs.printed(jobs.run(LIST_DATA, datasets={"train": name})) == ["./训练/猫.txt:cat"]
    assert [file.read_bytes() for file in client.datasets.download(name, tmp_path / "back")] == [given]
    packed = jobs.run("ls /data/train", datasets={"train": {"path": tmp_path / "pets.zip", "unpack": False}})
    assert jobs.printed(packed) == ["pets.zip"]


def test_an_archive_that_leaves_its_folder_is_refused(client, name, tmp_path):
    with tarfile.open(tmp_path / "data.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("../../escaped"))
    with pytest.raises(trainshed.BadInputError, match="escaped' points outside its folder"):
        client.datasets.upload(name, tmp_path / "data.tar.gz")
    assert list(client.datasets.list(search=name)) == []


def test_an_archive_with_damaged_contents_fails_the_job_as_bad_input(jobs, tmp_path):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("rows.txt", "original")
    (tmp_path / "data.zip").write_bytes(content.getvalue().replace(b"original", b"damaged!"))
    job = jobs.run("true", datasets={"train": {"path": tmp_path / "data.zip"}})
    assert (job.state, job.reason_code) == ("failed", "bad_input")
    assert job.reason.startswith("datasets.train: The file is not a whole zip")


def test_an_interrupted_upload_resumes(client, name, tmp_path):
    (tmp_path / "large.bin").write_bytes(content := os.urandom(5 * CHUNK_BYTES + 1))

    def interrupt(transfer):
        if transfer.moved:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        client.datasets.upload(name, tmp_path / "large.bin", progress=interrupt)
    reports = []
    client.datasets.upload(name, tmp_path / "large.bin", progress=reports.append)
    assert reports[-1].moved <= len(content) - CHUNK_BYTES
    assert client.datasets.download(name, tmp_path / "back")[0].read_bytes() == content


def test_a_wrong_checksum_is_refused(http):
    pack = CHUNK_HEADER.pack(hashlib.sha256(b"right").digest(), 5) + b"wrong"
    assert http.post("/uploads/pieces", content=pack).json()["code"] == "bad_checksum"
    plain = http.post("/uploads", params={"filename": "a", "sha256": "0" * 64}, content=b"wrong")
    assert plain.json()["code"] == "bad_checksum"


def test_knowing_a_checksum_or_an_id_grants_nothing(stack, http, new_user, name):
    checksum = hashlib.sha256(name.encode()).hexdigest()
    upload = http.post("/uploads", params={"filename": "a"}, content=name).json()
    assert http.post("/uploads/missing", json={"checksums": [checksum]}).json() == {"checksums": []}
    with stack.http(new_user()[1]) as other:
        assert other.post("/uploads/missing", json={"checksums": [checksum]}).json() == {"checksums": [checksum]}
        line = json.dumps({"path": "a", "size": len(name), "checksums": [checksum]})
        assert other.post("/uploads/manifest", content=line).json()["code"] == "missing_pieces"
        assert other.get(f"/uploads/{upload['id']}").status_code == 404
        assert other.post("/jobs", json={"command": "cat a", "code": {"upload": upload["id"]}}).status_code == 422


@pytest.mark.parametrize(
    "lines",
    [
        [{"path": "../a"}],
        [{"path": "a", "type": "link", "target": "/etc"}],
        [{"path": "a", "type": "link", "target": "."}, {"path": "a/b"}],
        [{"path": "a"}, {"path": "a"}],
        [{"path": "a", "size": 5}],
        [{"path": "a", "size": -5}],
        [{"path": "a", "size": 5, "checksums": ["0" * 63 + ","]}],
        [{"path": "a", "size": 5, "checksums": ["0" * 63]}],
        [],
    ],
)
def test_a_manifest_cannot_name_what_a_folder_could_not_hold(http, lines):
    assert http.post("/uploads/manifest", content="\n".join(map(json.dumps, lines))).status_code == 422


def test_a_manifest_cannot_say_where_its_chunks_lie(http, name):
    http.post("/uploads", params={"filename": "a"}, content=name).raise_for_status()
    line = {"path": "b", "size": len(name), "checksums": [hashlib.sha256(name.encode()).hexdigest()]}
    upload = http.post("/uploads/manifest", json=line | {"locations": [["elsewhere", 0, len(name)]]}).json()
    assert http.get(f"/uploads/{upload['id']}/files/b").text == name
    assert http.post("/uploads/manifest", json=line | {"size": str(len(name))}).json()["id"] == upload["id"]


def test_a_body_past_its_limit_is_refused_before_it_is_sent(stack, http):
    with socket.create_connection(("127.0.0.1", stack.config["ports"]["gateway"])) as connection:
        connection.sendall(
            b"PUT /api/v1/uploads?filename=a HTTP/1.1\r\nHost: x\r\nContent-Length: 9999999999999\r\n\r\n"
        )
        answer = connection.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 413")
    assert b"at most 1 TiB" in answer
    for path in ("/jobs", "/users"):
        undeclared = http.post(path, content=iter([b" " * (2**20 + 1)]), headers={"Content-Type": "application/json"})
        assert (undeclared.status_code, undeclared.json()["code"]) == (413, "too_large")


def test_deleting_a_dataset_frees_its_space_once_no_job_needs_it(jobs, client, http, store, name, tmp_path):
    (tmp_path / "rows").write_text(name)
    before = store.sizes("registry").keys()
    client.datasets.upload(name, tmp_path / "rows")
    objects = store.sizes("registry").keys() - before
    job = jobs.run(LIST_DATA, datasets={"train": name})
    client.datasets.delete(name, all_versions=True)
    with pytest.raises(trainshed.NotFoundError):
        client.datasets.get(name)
    assert len(objects) == 2
    assert objects <= store.sizes("registry").keys()
    client.jobs.delete(job.id)
    eventually(lambda: objects.isdisjoint(store.sizes("registry")))
    asked = {"checksums": [hashlib.sha256(name.encode()).hexdigest()]}
    assert http.post("/uploads/missing", json=asked).json() == asked
    reports = []
    client.datasets.upload(name, tmp_path / "rows", progress=reports.append)
    assert reports[-1].moved == len(name)

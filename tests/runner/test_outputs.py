"""A job's outputs."""

import io
import random
import tarfile

import pytest

import trainshed
from trainshed_proto.limits import CHUNK_BYTES

pytestmark = pytest.mark.needs("one_node")

LARGE = random.Random(0).randbytes(2 * CHUNK_BYTES + 5)
COMMAND = f"""
cd /output && mkdir -p checkpoints empty
python -c 'import random, sys; sys.stdout.buffer.write(random.Random(0).randbytes({len(LARGE)}))' > checkpoints/9.pt
echo done > '结果 "1"; %41?.txt'
ln -s checkpoints/9.pt last.pt; ln -s /output/checkpoints/9.pt best.pt
ln -s "$SECRET_FILE" absolute; ln -s ../state.json relative; ln -s .. parent; mkfifo pipe
"""


@pytest.fixture(scope="module")
def job(stack):
    with stack.client() as client:
        spec = {"command": COMMAND, "env": {"SECRET_FILE": str(stack.home / "stack.json")}}
        return client.jobs.wait(client.jobs.submit(spec).id)


def test_links_that_leave_the_folder_reach_nothing(client, http, job):
    assert {file.path: file.target or file.type for file in client.jobs.outputs(job.id)} == {
        "best.pt": "checkpoints/9.pt",
        "checkpoints/9.pt": "file",
        "empty": "folder",
        "last.pt": "checkpoints/9.pt",
        '结果 "1"; %41?.txt': "file",
    }
    notices = " ".join(entry.message for entry in client.jobs.timeline(job.id) if entry.type == "notice")
    for path in ("absolute", "relative", "parent", "pipe"):
        assert f"'{path}' was not saved" in notices
        assert http.get(f"/jobs/{job.id}/outputs/files/{path}").status_code == 404
    assert http.get(f"/jobs/{job.id}/outputs/files/..%2Fstate.json").status_code == 404


def test_outputs_download_whole_or_singly(client, job, tmp_path):
    client.jobs.download(job.id, tmp_path / "all")
    assert (tmp_path / "all/last.pt").read_bytes() == LARGE
    assert (tmp_path / 'all/结果 "1"; %41?.txt').read_text() == "done\n"
    assert (tmp_path / "all/empty").is_dir()
    assert client.jobs.download(job.id, tmp_path / "one", path="checkpoints") == [tmp_path / "one/checkpoints/9.pt"]
    [linked] = client.jobs.download(job.id, tmp_path / "link", path="last.pt")
    assert linked.read_bytes() == LARGE
    with pytest.raises(trainshed.NotFoundError, match="nothing at 'check'"):
        client.jobs.download(job.id, tmp_path, path="check")


def test_a_file_honours_range_and_its_name_stays_text(http, job):
    first, last = CHUNK_BYTES - 2, CHUNK_BYTES + 2
    part = http.get(f"/jobs/{job.id}/outputs/files/last.pt", headers={"Range": f"bytes={first}-{last}"})
    assert (part.status_code, part.content) == (206, LARGE[first : last + 1])
    beyond = http.get(f"/jobs/{job.id}/outputs/files/last.pt", headers={"Range": f"bytes={len(LARGE)}-"})
    assert beyond.status_code == 416
    odd = http.get(f"/jobs/{job.id}/outputs/files/结果%20%221%22;%20%2541%3F.txt")
    assert odd.text == "done\n"
    assert odd.headers["content-disposition"].startswith('attachment; filename="____1____41_.txt"; filename*=UTF-8')


def test_the_archive_holds_everything_and_resumes(client, http, job, tmp_path):
    whole = client.jobs.download_archive(job.id, tmp_path / "outputs.tar").read_bytes()
    with tarfile.open(fileobj=io.BytesIO(whole)) as archive:
        assert archive.getnames() == [file.path for file in client.jobs.outputs(job.id)]
        assert archive.extractfile("best.pt").read() == LARGE
    rest = http.get(f"/jobs/{job.id}/outputs/archive", headers={"Range": "bytes=9000001-"})
    assert rest.content == whole[9_000_001:]


def test_a_download_resumes_and_mends_what_is_wrong(client, job, tmp_path):
    def interrupt(transfer):
        if transfer.moved >= CHUNK_BYTES:
            raise InterruptedError

    with pytest.raises(trainshed.TrainshedError):
        client.jobs.download(job.id, tmp_path, path="checkpoints", progress=interrupt)
    weights, reports = tmp_path / "checkpoints/9.pt", []
    assert not weights.exists()
    client.jobs.download(job.id, tmp_path, path="checkpoints", progress=reports.append)
    assert (weights.read_bytes(), reports[-1].moved) == (LARGE, len(LARGE) - CHUNK_BYTES)
    weights.write_bytes(bytes(len(LARGE)))
    client.jobs.download(job.id, tmp_path, path="checkpoints")
    assert weights.read_bytes() == LARGE

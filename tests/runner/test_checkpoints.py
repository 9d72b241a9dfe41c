"""Fragments, a job's last checkpoints, what each attempt left, and saving under a busy script."""

import json

import pytest

import trainshed
from tests.harness import eventually

pytestmark = pytest.mark.needs("one_node")


def texts(client, job, folder, **which):
    return {str(file.relative_to(folder)): file.read_text() for file in client.jobs.download(job.id, folder, **which)}


def sizes(client, job, **which):
    return {file.path: file.size for file in client.jobs.outputs(job.id, **which)}


def notices(client, job):
    return "\n".join(entry.message for entry in client.jobs.timeline(job.id))


def test_a_fragment_takes_no_complete_files_place(jobs, client, release, name):
    script = """
        import os, time
        print(os.listdir("/output"), [os.path.getsize(f"/output/{name}") for name in os.listdir("/output")])
        for epoch in range(2 * (os.environ["TRAINSHED_ATTEMPT"] == "1")):
            with open("/output/last.pt", "wb") as file:
                file.write(b"x" * 1000); file.flush()
                if epoch: os.kill(os.getpid(), 9)
                file.write(os.urandom(500_000))
            while not os.path.exists("/cache/go"): time.sleep(0.05)
    """
    job = jobs.submit_script(script, resumable=True)
    eventually(lambda: client.jobs.get(job.id).saved_at)
    release(job)
    assert jobs.wait(job).reason_code == "signal"
    assert sizes(client, job) == {"last.pt": 501_000, "last.pt.fragment": 1000}
    assert "'last.pt' was cut short, and is set aside as 'last.pt.fragment'" in notices(client, job)
    reader = jobs.run("cd /pretrained; wc -c *", pretrained={"job": job.id})
    assert jobs.printed(reader) == ["501000 last.pt"]
    client.jobs.publish(job.id, name)
    assert {file.path: file.size for file in client.models.files(name)} == {"last.pt": 501_000}
    assert jobs.printed(jobs.wait(client.jobs.resume(job.id)))[-1] == "['last.pt'] [501000]"


def test_a_handler_that_fails_leaves_the_checkpoint_before(jobs, client, tmp_path):
    script = """
        import signal, torch
        signal.signal(signal.SIGTERM, lambda *_: torch.save({"schedule": lambda step: 1}, "/output/last.pt"))
        torch.save({"weights": torch.ones(3)}, "/output/last.pt")
        signal.pause()
    """
    job = jobs.submit_script(script, stop_grace="1m")
    before = eventually(lambda: sizes(client, job))
    jobs.wait(client.jobs.stop(job.id))
    assert sizes(client, job).keys() == {"last.pt", "last.pt.fragment"}
    assert sizes(client, job)["last.pt"] == before["last.pt"]


def test_the_last_three_checkpoints_can_be_fetched_and_resumed_from(stack, jobs, client, release, tmp_path):
    command = """
        if [ -e /output/last.pt ]; then cat /output/last.pt; exit; fi
        for step in 1 2 3 4 5; do
            echo $step > /output/last.pt
            until [ -e /cache/$step ]; do date > /output/status.txt; date > scratch.bin; sleep 0.1; done
        done
        exit 1
    """
    job = jobs.submit(command, resumable=True)
    for step in "12345":
        wanted = {"last.pt": f"{step}\n"}
        eventually(
            lambda wanted=wanted: (
                "last.pt" in sizes(client, job) and texts(client, job, tmp_path, path="last.pt") == wanted
            )
        )
        release(job, step)
    jobs.wait(job)
    kept = list(client.jobs.checkpoints(job.id))
    assert [(each.paths, each.is_current) for each in kept] == [(["last.pt"], True), *[(["last.pt"], False)] * 2]
    assert [texts(client, job, tmp_path, checkpoint=each.number)["last.pt"] for each in kept] == ["5\n", "4\n", "3\n"]
    assert f"{kept[0].number} (current)" in stack.cli("job", "checkpoints", job.id).stdout
    with pytest.raises(trainshed.NotFoundError, match=r"no checkpoint 99\. Its checkpoints are"):
        client.jobs.resume(job.id, checkpoint=99)
    assert stack.cli("job", "resume", job.id, "--checkpoint", kept[2].number, "--follow").stdout == "3\n"
    assert texts(client, job, tmp_path)["last.pt"] == "3\n"
    stack.cli("job", "download", job.id, tmp_path / "first", "--attempt", 1)
    assert (tmp_path / "first/last.pt").read_text() == "5\n"


@pytest.mark.parametrize("retry_writes", [{}, {"args.json": 3}])
def test_a_retry_neither_deletes_nor_claims_what_the_attempt_before_left(stack, jobs, client, tmp_path, retry_writes):
    command = f"""
        cd /output
        if [ $TRAINSHED_ATTEMPT = 2 ]; then {"echo {} > args.json;" * len(retry_writes)} exit 1; fi
        for epoch in 0 1 2; do echo $epoch > epoch$epoch.pt; done
        echo '{{"accuracy": 0.9}}' > metrics.json
        exit 1
    """
    job = jobs.run(command, retry=1)
    assert (sizes(client, job), job.metrics) == (retry_writes, {})
    assert [texts(client, job, tmp_path, attempt=1)[f"epoch{epoch}.pt"] for epoch in range(3)] == ["0\n", "1\n", "2\n"]
    assert [each.attempt for each in client.jobs.checkpoints(job.id)] == [1, 1, 1]
    assert "add --attempt 1" in stack.cli("job", "outputs", job.id).stderr


def test_a_resumed_attempt_that_writes_nothing_has_no_files_or_metrics_of_its_own(jobs, client):
    job = jobs.run(
        """[ -e /output/metrics.json ] || echo '{"loss": 1}' > /output/metrics.json; exit 1""", resumable=True
    )
    assert job.metrics == {"loss": 1}
    job = jobs.wait(client.jobs.resume(job.id))
    assert (job.metrics, sizes(client, job, attempt=2), list(sizes(client, job))) == ({}, {}, ["metrics.json"])


@pytest.mark.parametrize(
    "churn",
    [
        "open(f'/output/sample-{n}.png', 'w').write('x'); time.sleep(0.3)",
        "[open(f'/output/{n}-{i}.txt', 'w').close() for i in range(1 if n else 20_000)]; time.sleep(1)",
        "open('/output/replay.pt', 'wb').writelines([bytes(10**6)] * 30); time.sleep(0.01)",
        "open(f'cache{n % 50}.bin', 'wb').write(os.urandom(10**6)); time.sleep(0.05)",
    ],
    ids=["samples", "many files", "a large file", "beside the code"],
)
def test_checkpoints_are_saved_beside_files_that_never_rest(jobs, client, tmp_path, churn):
    script = f"""
        import itertools, os, time
        began, saved = time.time(), 0
        for n in itertools.count():
            {churn}
            if (epoch := int(time.time() - began) // 2) > saved:
                with open("/output/model.pt", "w") as file:
                    file.write(str(saved := epoch))
    """
    job = jobs.submit_script(script)

    def epoch():
        return (
            int(texts(client, job, tmp_path, path="model.pt")["model.pt"]) if sizes(client, job, path="model.pt") else 0
        )

    first = eventually(epoch)
    eventually(lambda: epoch() > first)


def test_a_mapped_file_is_saved_as_it_was_at_the_end(jobs, client, tmp_path):
    script = """
        import subprocess, numpy
        weights = numpy.lib.format.open_memmap("/output/weights.npy", mode="w+", dtype="u1", shape=(10_000,))
        for epoch in range(1, 7):
            weights[:] = epoch
            if epoch == 3: subprocess.run(["trainshed-save"], check=True)
    """
    job = jobs.run_script(script)
    assert client.jobs.download(job.id, tmp_path / "end")[0].read_bytes()[-10_000:] == b"\6" * 10_000
    [*_, first] = client.jobs.checkpoints(job.id)
    assert client.jobs.download(job.id, tmp_path, checkpoint=first.number)[0].read_bytes()[-10_000:] == b"\3" * 10_000


def test_an_odd_path_costs_only_itself_and_dropped_metrics_are_named(jobs, client, tmp_path):
    command = """
        mkdir -p /output/$(printf 'd/%.0s' {1..600}) $(printf 'd/%.0s' {1..600})
        echo weights > /output/model.pt; echo "$METRICS" > /output/metrics.json
    """
    job = jobs.run(command, env={"METRICS": json.dumps({f"m{number}": number for number in range(201)})})
    assert (job.state, len(job.metrics), texts(client, job, tmp_path)["model.pt"]) == ("succeeded", 200, "weights\n")
    assert "is too long" in notices(client, job)
    assert "and not 'm200'" in notices(client, job)

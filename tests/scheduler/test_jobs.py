"""Submitting, finding, cloning and deleting jobs."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import trainshed
from tests.harness import eventually
from tests.reservations import reservations_of

pytestmark = pytest.mark.needs("one_node")

PRINT_ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]))"


def test_a_job_sees_the_native_layout(jobs, tmp_path):
    for channel in ("a", "b"):
        (tmp_path / channel).mkdir()
        (tmp_path / channel / "rows.txt").write_text(channel)
    job = jobs.run_script(
        """
        import json, os, pathlib
        for folder in ("/code", "/output", "/cache", "/tmp", "~", "~/.cache"):
            pathlib.Path(folder, "probe").expanduser().touch()
        data = [open(f"/data/{channel}/rows.txt").read() for channel in ("train", "held-out")]
        print(json.dumps([os.getcwd(), data, os.access("/data/train", os.W_OK), dict(os.environ)]))
        """,
        datasets={"train": {"path": tmp_path / "a"}, "held-out": {"path": tmp_path / "b"}},
        env={"SEED": "007"},
    )
    folder, data, data_is_writable, variables = json.loads(jobs.printed(job)[0])
    assert (folder, data, data_is_writable) == ("/code", ["a", "b"], False)
    assert {name: value for name, value in variables.items() if name.startswith("TRAINSHED_")} == {
        "TRAINSHED_JOB_ID": job.id,
        "TRAINSHED_ATTEMPT": "1",
        "TRAINSHED_ROLE": "worker",
        "TRAINSHED_ROLE_INDEX": "0",
        "TRAINSHED_OUTPUT_DIR": "/output",
        "TRAINSHED_DATA_TRAIN": "/data/train",
        "TRAINSHED_DATA_HELD_OUT": "/data/held-out",
    }
    assert (variables["SEED"], variables["TENSORBOARD_LOG_PATH"]) == ("007", "/output/tensorboard")
    assert re.fullmatch(r"t-\d{14}-[a-z0-9]{5}", job.id)
    assert job.name.startswith("main-")
    assert (job.exit_code, [attempt.number for attempt in job.attempts]) == (0, [1])
    states = [entry.type for entry in jobs.client.jobs.timeline(job.id)]
    assert states == ["queued", "starting", "running", "succeeded"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_hyperparameters_reach_the_script_as_typed(jobs, tmp_path, encoding):
    (tmp_path / "main.py").write_text(PRINT_ARGUMENTS)
    text = "name: 手写数字\ncode: main.py\ncommand: python main.py\nhyperparameters:\n"
    text += """  lr: 1e-3\n  v: 1.10\n  seed: 007\n  amp: no\n  text: '$(x); "y"'\n  verbose:\n"""
    (tmp_path / "job.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    job = jobs.wait(jobs.client.jobs.submit(tmp_path / "job.yaml"))
    expected = ["--lr=1e-3", "--v=1.10", "--seed=007", "--amp=no", '--text=$(x); "y"', "--verbose"]
    assert (job.name, json.loads(jobs.printed(job)[0])) == ("手写数字", expected)

    (tmp_path / "again.yaml").write_text(jobs.client.jobs.export(job.id))
    assert jobs.client.jobs.submit(tmp_path / "again.yaml").spec == job.spec


def test_numbers_in_a_json_body_stay_as_typed(http, client):
    job = http.post("/jobs", content='{"command": "true", "hyperparameters": {"lr": 1e-3, "v": 1.10}}').json()
    assert job["spec"]["hyperparameters"] == {"lr": "1e-3", "v": "1.10"}


@pytest.mark.parametrize(
    ("keys", "field", "advice"),
    [
        ({"hyperparamters": {}}, "hyperparamters", "Did you mean `hyperparameters`?"),
        ({"resources": {"cpu": 64}}, "resources.cpu", "the largest, a, has 4 CPUs"),
        ({"resources": {"gpu": 8}}, "resources.gpu", "has 2 GPUs"),
        ({"resources": {"memory": "1Ti"}}, "resources.memory", "has 8 GiB"),
        ({"project": "defualt"}, "project", "Did you mean `default`?"),
        ({"queue": "gpu"}, "queue", "You may use: default"),
        ({"datasets": {"train": "zzzzzz"}}, "datasets.train", "trainshed dataset upload"),
        ({"code": "./src"}, "code", "/api/v1/uploads"),
        ({"code": {"upload": "u-0"}}, "code", "send the files again"),
        ({"name": "x" * 201}, "name", "1 to 200"),
        ({"description": "a\0b"}, "description", "NUL"),
    ],
)
def test_bad_input_names_the_field_and_the_mend(http, client, name, keys, field, advice):
    answer = http.post("/jobs", json={"command": "true", "tags": [name], **keys})
    assert (answer.status_code, answer.headers["content-type"]) == (422, "application/problem+json")
    [error] = answer.json()["errors"]
    assert error["field"] == field
    assert advice in error["message"]
    assert list(client.jobs.list(tags=[name])) == []


def test_one_idempotency_key_makes_one_job(client, name, tmp_path):
    (tmp_path / "main.py").write_text("")
    spec = {"command": "true", "code": tmp_path, "tags": [name]}
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: client.jobs.submit(spec, idempotency_key=name).id, range(8)))
    assert ids == {job.id for job in client.jobs.list(tags=[name])}
    assert len(ids) == 1
    with pytest.raises(trainshed.ConflictError, match="different request"):
        client.jobs.submit({"command": "false"}, idempotency_key=name)


def test_jobs_start_by_priority_then_age(jobs):
    whole_node = {"resources": {"cpu": 4}}
    blocker = jobs.submit("sleep 600", **whole_node)
    eventually(lambda: jobs.client.jobs.get(blocker.id).attempts)  # or a higher priority would pass it
    waiting = [jobs.submit("true", priority=priority, **whole_node) for priority in (2, 6, 2, 6)]
    eventually(lambda: (jobs.client.jobs.get(waiting[1].id).reason or "").startswith("Needs 4 CPUs"))
    jobs.client.jobs.stop(blocker.id)
    started = sorted((jobs.wait(job).started_at, number) for number, job in enumerate(waiting))
    assert [number for _, number in started] == [1, 3, 0, 2]


def test_gpus_are_given_once_with_their_share_of_the_node(jobs):
    both = [jobs.submit("echo $CUDA_VISIBLE_DEVICES; sleep 600", resources={"gpu": 1}) for _ in range(2)]
    for job in both:
        jobs.await_line(job, "0")
    replicas = [jobs.client.jobs.get(job.id).attempts[0].replicas[0] for job in both]
    assert [(each.gpus, each.cpu, each.memory) for each in replicas] == [([0], 2, 2**32), ([1], 2, 2**32)]


def test_ray_holds_a_jobs_resources_until_it_ends(stack, jobs, client):
    job = jobs.submit("sleep 600")
    eventually(lambda: (job.id, "CREATED") in reservations_of(stack))
    client.jobs.stop(job.id)
    eventually(lambda: (job.id, "REMOVED") in reservations_of(stack))


def test_listing_filters_searches_and_pages(jobs, client, http, name):
    client.projects.create(name)
    good = jobs.run("true", project=name, name="残差网络 100%", tags=["a", "b"])
    bad = jobs.run("false", project=name, description="Ünïcode try", tags=["a"], kind="debug")

    def found(**filters):
        return [job.id for job in client.jobs.list(project=name, **filters)]

    assert found() == found(tags=["a"]) == found(owner="admin") == [bad.id, good.id]
    assert found(tags=["a", "b"]) == found(search="残差") == found(search="%") == [good.id]
    assert found(states=["failed"]) == found(search="üNÏ") == found(kind="debug") == [bad.id]
    assert found(created_after=bad.created_at) == [bad.id]
    first = http.get("/jobs", params={"project": name, "limit": 1}).json()
    second = http.get("/jobs", params={"project": name, "limit": 1, "cursor": first["next_cursor"]}).json()
    assert [page["items"][0]["id"] for page in (first, second)] == [bad.id, good.id]
    assert second["next_cursor"] is None
    with pytest.raises(trainshed.ConflictError, match="still has jobs"):
        client.projects.delete(name)


def test_a_clone_keeps_the_code_and_data_and_takes_overrides(jobs, client, name, tmp_path):
    (tmp_path / "rows.txt").write_text("first")
    client.datasets.upload(name, tmp_path / "rows.txt")
    script = f"{PRINT_ARGUMENTS}; print(open('/data/train/rows.txt').read())"
    job = jobs.run_script(script, datasets={"train": name}, hyperparameters={"a": 1, "b": 2})
    (tmp_path / "rows.txt").write_text("second")
    client.datasets.upload(name, tmp_path / "rows.txt")
    clone = jobs.wait(client.jobs.clone(job.id, overrides={"hyperparameters": {"b": 3}}))
    assert jobs.printed(clone) == ['["--a=1", "--b=3"]', "first"]
    assert clone.spec["datasets"] == {"train": f"{name}@1"}


def test_deleting_a_job_frees_its_files(jobs, client, store):
    job = jobs.submit("echo hello | tee /output/a; sleep 600")
    jobs.await_line(job, "hello")
    with pytest.raises(trainshed.ConflictError, match="Stop it"):
        client.jobs.delete(job.id)
    jobs.wait(client.jobs.stop(job.id))
    assert store.sizes(f"jobs/{job.id}")
    client.jobs.delete(job.id)
    with pytest.raises(trainshed.NotFoundError):
        client.jobs.get(job.id)
    eventually(lambda: not store.sizes(f"jobs/{job.id}"))


def test_the_async_client_does_the_round(stack, tmp_path):
    async def round_trip():
        async with trainshed.AsyncClient(stack.url, stack.token) as client:
            job = await client.jobs.submit({"command": "echo hello | tee /output/a"})
            lines = [line.text async for line in client.logs.read(job.id, follow=True)]
            return lines, await client.jobs.download(job.id, tmp_path)

    lines, [file] = asyncio.run(round_trip())
    assert (lines, file.read_text()) == (["hello"], "hello\n")

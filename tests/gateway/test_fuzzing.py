"""Schemathesis against the whole API. It leaves the deployment in a mess, so it comes last."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gateway import awkward
from tests.harness import REPOSITORY

pytestmark = pytest.mark.needs("split_deployment")

SECONDS, SEED = int(os.environ.get("FUZZ_SECONDS", 25)), os.environ.get("FUZZ_SEED", "1")
REAL = "real"  # the name of one thing of each kind
PORT = 8000

_ENDLESS, _LOGINS = "/stream$", "/session|/login"
_NAMED = ("model", "alias", "dataset", "queue", "project", "storage", "user", "users", "owner", "flavor")


@pytest.fixture
def real(client, jobs, http, tmp_path):
    """What fields and parameters of these names would really hold."""
    (tmp_path / "code").mkdir()
    (tmp_path / "code/file").write_text("1")
    job = jobs.run("echo hello; cp file /output", code=tmp_path / "code")
    client.jobs.publish(job.id, REAL)
    client.datasets.upload(REAL, tmp_path / "code")
    for kind in ("queues", "projects", "users", "storages"):
        http.post(
            f"/{kind}", json={"name": REAL} | ({"folder": "/srv"} if kind == "storages" else {})
        ).raise_for_status()
    upload = http.post("/uploads", params={"filename": "file"}, content=b"1").raise_for_status().json()["id"]
    return {
        **dict.fromkeys(_NAMED, REAL),
        **dict.fromkeys(("job", "jobs", "job_id", "other_id", "evaluates"), job.id),
        **dict.fromkeys(("upload", "upload_id"), upload),
        **dict.fromkeys(("path", "paths", "filename"), "file"),
        **dict.fromkeys(("expires_in", "max_runtime", "stop_grace", "retain", "interval", "idle_timeout"), "1h"),
        "command": "true",
        "version": "1",
        "memory": "1Gi",
        "disk": "1Gi",
        "cursor": "MQ",
    }


@pytest.fixture
def quiet_servers(deployment):
    """All that generated addresses lead to: a server with no files, on the loopback of each part that reaches out."""
    for name in ("leader", "node", "bridge", "ray-head"):  # so that no generated job runs
        for container in filter(lambda each: each.process, deployment[name]):
            assert container.stop() == 0
    servers = []
    for container in (*deployment["gateway"], *deployment["registry"]):
        (container.machine.disk / "empty").mkdir()
        command = ["-m", "http.server", PORT, "--bind=127.0.0.1", f"--directory={container.machine.mount}/empty"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        servers.append(subprocess.Popen(container.machine.command(sys.executable, *command), **quiet))
    return servers  # they end with their machines


@pytest.mark.timeout(SECONDS + 700)
def test_no_input_gets_a_500(stack, deployment, real, quiet_servers):
    machine = deployment["gateway"][0].machine
    with stack.client() as client:
        spared = ["admin", *(key.id for key in client.keys.list())]
    plan = {"real": real, "spared": spared, "port": PORT, "record": f"{machine.mount}/record"}
    hooks = Path(__file__).with_name("fuzzing_hooks.py")
    fuzzer = machine.run(
        *("env", f"--chdir={machine.mount}"),  # for its caches
        *(sys.executable, "-m", "schemathesis.cli", "run", REPOSITORY / "proto/openapi.json"),
        *("--url=https://127.0.0.1:8470", f"--tls-verify={machine.mount}/run/secrets/ca", "--max-redirects=0"),
        *(f"--header=Authorization: Bearer {stack.token}", "--generation-with-security-parameters=false"),
        *(f"--seed={SEED}", f"--max-time={SECONDS}", f"--phases={os.environ.get('FUZZ_PHASES', 'fuzzing')}"),
        *("--max-examples=10", "--no-shrink", "--generation-database=none", "--suppress-health-check=all"),
        *("--checks=no_internal_error", f"--exclude-path-regex={_ENDLESS}", "--request-timeout=60", "--warnings=off"),
        env={"SCHEMATHESIS_HOOKS": str(hooks), "FUZZING_PLAN": json.dumps(plan), "no_proxy": "*"},
        check=False,
    )
    print(fuzzer.stdout[-6000:], fuzzer.stderr[-3000:])
    answers = recorded(deployment)
    tried, served = ({each["route"] for each in answers if each["status"] < limit} for limit in (600, 300))
    print(f"{len(answers)} requests to {len(tried)} routes, of which {len(served)} also served one.")
    assert [each for each in answers if each["status"] == 500] == []
    assert fuzzer.returncode == 0
    assert not {401, 429} & {each["status"] for each in answers if not re.search(_LOGINS, each["route"])}
    assert len(served) > len(tried) / 3 > 10
    assert deployment.outside_attempts() == {}


@pytest.mark.skipif("FUZZ_SECONDS" not in os.environ, reason="It is left to `make test-fuzzing`.")
@pytest.mark.timeout(900)
def test_no_awkward_value_gets_a_500(stack, deployment):
    """It builds on the requests of the test above."""
    document = json.loads((REPOSITORY / "proto/openapi.json").read_text())
    plausible = (each for each in recorded(deployment) if each["status"] not in (400, 422, 500))
    ranked = sorted(plausible, key=lambda each: (each["status"] < 300, len(each["body"] or ())))
    failed, count = [], 0
    with stack.http() as http:
        for route, request in {each["route"]: each for each in ranked if " /api/" in each["route"]}.items():
            method, path = route.split()
            for url, body in awkward.variants(request, document["paths"][path][method.lower()]):
                count += 1
                if awkward.breaks_the_server(http, method, url, body):
                    failed.append(f"{method} {url[:200]} {json.dumps(body)[:400]}")
    print(f"{count} requests", *failed, sep="\n")
    assert (len(failed), count > 1000) == (0, True)
    assert deployment.outside_attempts() == {}


def recorded(deployment):
    return list(map(json.loads, (deployment["gateway"][0].machine.disk / "record").read_text().splitlines()))

"""The deployment of deploy/compose.yaml, with two replicas of some parts."""

import os

import httpx
import pytest

import trainshed
from tests.harness import eventually
from tests.namespaces import Network, NoNamespacesError
from tests.stacks.compose import Deployment
from trainshed_deploy.up import download_programs
from trainshed_proto.trust import Trust, client_context

_DOUBLED = os.environ.get("SPLIT_DOUBLED", "scheduler viz bridge").split()


@pytest.fixture(scope="session")
def deployment(needs, tmp_path_factory):
    download_programs()
    try:
        network = Network(tmp_path_factory.mktemp("split"))
        deployment = Deployment(network, dict.fromkeys(_DOUBLED, 2))
    except NoNamespacesError as error:
        pytest.skip(f"This machine does not permit network namespaces: {error}")
    try:
        yield deployment
        statuses = deployment.close()
        assert not any(status for name, status in statuses.items() if not name.startswith(("nats", "s3"))), statuses
    finally:
        network.close()


@pytest.fixture(scope="session")
def split_deployment(deployment):
    """Started in the worst order: each process before all that it needs."""
    late = [each for name in ("ray-head", "postgres", "nats", "s3") for each in deployment[name]]
    for gateway in deployment["gateway"]:
        gateway.variables["TRAINSHED_REQUESTS_PER_MINUTE"] = "0"  # the one departure from the file, for the fuzzer
    for container in deployment:
        if container not in late and "profiles" not in container.service:
            container.start()
    try:
        eventually(lambda: deployment["gateway"][0].has_said("TRAINSHED_DATABASE_URL is not ready"), timeout=240)
        for container in late:
            container.start()
        gateway = Gateway(deployment)
        eventually(gateway.has_a_node, timeout=240)
    except AssertionError:
        pytest.fail(deployment.logs())
    return gateway


class Gateway:
    """The first replica's published port, as a user sees it."""

    def __init__(self, deployment):
        container = deployment["gateway"][0]
        self.url = f"https://{container.machine.relay(container.service['ports'][0]['target'])}"
        self.token, self.trust = deployment.credentials["ADMIN_TOKEN"], Trust(deployment.credentials["TLS_CA"])

    def client(self, token=None):
        return trainshed.Client(self.url, token or self.token, ca=self.trust.fingerprint)

    def http(self):
        headers, tls = {"Authorization": f"Bearer {self.token}"}, client_context(self.trust)
        return httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, verify=tls, timeout=60, trust_env=False)

    def has_a_node(self):
        try:
            with self.http() as http:
                http.get(f"{self.url}/readyz").raise_for_status()
                return any(node["ready"] for node in http.get("/nodes").raise_for_status().json()["items"])
        except httpx.HTTPError:
            return False

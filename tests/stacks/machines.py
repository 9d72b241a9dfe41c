"""One stack on the machine `hub`, which the machines `one` and `two` have joined."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import eventually
from tests.namespaces import Machine, Network, NoNamespacesError, StackOn
from trainshed_deploy.up import download_programs


@pytest.fixture(scope="session")
def network(needs, tmp_path_factory):
    download_programs()
    try:
        network = Network(tmp_path_factory.mktemp("machines"))
        network.add("hub")
    except NoNamespacesError as error:
        pytest.skip(f"This machine does not permit network namespaces: {error}")
    yield network
    network.close()


@pytest.fixture(scope="session")
def hub(network):
    machine = network.machines["hub"]
    stack = StackOn(machine)
    try:
        yield stack.up("--listen", machine.address, "--node", "name=hub,cpu=1,labels.place=hub")
    finally:
        stack.down()


@pytest.fixture(scope="session")
def joined(network, hub, stack):
    def join(machine):
        labels = ("--label", "place=joined", "--label", f"self={machine.name}")
        stack.join(machine, *labels, "--offer", "cpu=2,memory=4Gi,gpu=1")

    machines = [network.add("one"), network.add("two")]
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(join, machines))
        yield machines
        # Leaving is checked here, where it costs no machine of its own.
        for machine in machines:
            machine.cli("node", "leave")
            assert not machine.processes()
        with stack.client() as client:
            assert {"one", "two"}.isdisjoint(node.name for node in client.nodes.list())
    finally:
        for machine in filter(Machine.processes, machines):
            machine.cli("node", "stop", check=False)


@pytest.fixture
def pair(joined, client):
    """`one` and `two`, once both take jobs."""
    eventually(lambda: all(client.nodes.get(machine.name).ready for machine in joined), timeout=120)
    return joined


@pytest.fixture(scope="session")
def spare(network):
    """A machine that has not joined."""
    return network.add("spare")

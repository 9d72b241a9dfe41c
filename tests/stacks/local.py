"""Real stacks on this machine."""

import pytest

from tests.harness import Stack

NODES = (
    "name=a,cpu=4,memory=8Gi,disk=10Gi,gpu=2,gpu_type=a100-80gb,labels.zone=west",
    "name=b,cpu=4,memory=8Gi,disk=10Gi,gpu=2,gpu_type=v100",
    "name=c,cpu=4,memory=8Gi,disk=10Gi,npu=2,npu_type=910b",
)


@pytest.fixture(scope="session")
def one_node(needs, tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("stack"))
    try:
        yield stack.up("--node", "name=a,cpu=4,memory=8Gi,gpu=2")
    finally:
        stack.down()


@pytest.fixture(scope="session")
def three_nodes(needs, tmp_path_factory):
    """The third takes jobs only in tests that ask for `npu_node`."""
    stack = Stack(tmp_path_factory.mktemp("stack"))
    try:
        with stack.up(*(word for node in NODES for word in ("--node", node))).client() as client:
            client.nodes.cordon("c")
        yield stack
    finally:
        stack.down()


@pytest.fixture
def npu_node(client):
    client.nodes.uncordon("c")
    yield
    client.nodes.cordon("c")

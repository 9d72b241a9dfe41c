"""All that a runner does in the store works with the user that a joined node is given, on a real MinIO."""

import hashlib
import os

import pytest
from pydantic import SecretStr

from tests.runner.test_compile_caches import Replica
from tests.shared.test_archives import zip_of
from tests.shared.test_credential_search import Store
from trainshed_deploy.stack.home import Home
from trainshed_deploy.stack.servers import store_settings
from trainshed_proto.errors import UnavailableError
from trainshed_proto.limits import MIB
from trainshed_shared.artifacts.credentials import credential_files
from trainshed_shared.settings import StoreSettings
from trainshed_shared.store import BlobStore
from trainshed_shared.store_users import StoreUsers, user_of

pytestmark = pytest.mark.needs("one_node")


@pytest.fixture
def stores(stack, name):
    """The services' and a node's, of a bucket that the stack does not know."""
    settings = StoreSettings(**store_settings(Home(stack.home).load()) | {"s3_bucket": name})
    (services := BlobStore(settings)).create_bucket()
    (users := StoreUsers(settings)).keep_only(["a node"])
    user, secret = user_of("a node", settings)
    yield services, BlobStore(settings.model_copy(update={"s3_access_key": user, "s3_secret_key": SecretStr(secret)}))
    users.keep_only([])


def test_a_node_keeps_and_restores_compile_caches_and_changes_no_dataset(stores, tmp_path_factory):
    _, node = stores
    first = Replica(tmp_path_factory.mktemp("first"), node, "H100").compile("kernel")
    first.end()
    second = Replica(tmp_path_factory.mktemp("second"), node, "H100")
    assert (first.notices, second.notices, second.kernels) == ([], [], ["kernel"])
    with pytest.raises(UnavailableError, match="AccessDenied"):
        node.put("chunks/0", b"")


def test_the_store_holds_a_chunk_to_the_checksum_that_the_node_gives(stores):
    (_, node), sha256 = stores, hashlib.sha256(b"right").hexdigest()
    node.put("jobs/chunk", b"right", sha256)
    with pytest.raises(UnavailableError, match="SHA256Mismatch"):
        node.put("jobs/chunk", b"wrong", sha256)
    assert node.get("jobs/chunk") == b"right"


def test_a_node_searches_a_large_archive_that_it_copies_to_a_storage(stores):
    (services, node), objects = stores, Store()
    artifact = objects.artifact({"run.zip": zip_of({".env": b"A=1", "noise": os.urandom(2 * MIB)})})
    for key, data in objects.items():
        services.put(key, data)
    assert credential_files(node, artifact, patient=True) == ("run.zip",)

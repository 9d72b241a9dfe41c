"""What `trainshed up` remembers."""

import os
from unittest import mock

import pytest

from trainshed_deploy.stack.choices import Choices
from trainshed_deploy.up import choose
from trainshed_proto.errors import BadInputError

VARIABLES = {
    "HTTPS_PROXY": "http://proxy.invalid",
    "CUDA_VISIBLE_DEVICES": "",
    "TRAINSHED_SESSION_LIFETIME": "1h",
    "TRAINSHED_VIEWER_LIMIT": "2",
    "OTEL_SERVICE_NAME": "shed",
}
EARLIER = Choices(nodes=["name=a,cpu=2"], cache_size="1Gi", sandbox=False, variables=VARIABLES)


@pytest.fixture(autouse=True)
def bare_shell():
    with mock.patch.dict(os.environ, clear=True):
        yield


def test_the_stacks_variables_are_remembered_and_the_clients_are_not():
    os.environ.update(VARIABLES, TRAINSHED_TOKEN="secret", TRAINSHED_URL="http://127.0.0.1:1", PATH="/bin")
    assert choose(Choices(), ["name=a,cpu=2"], "1Gi", sandbox=False) == EARLIER


def test_a_bare_start_is_like_the_last():
    assert choose(EARLIER) == EARLIER
    assert VARIABLES.items() <= os.environ.items()


def test_what_is_given_replaces_what_was():
    os.environ["TRAINSHED_VIEWER_LIMIT"] = "3"
    variables = VARIABLES | {"TRAINSHED_VIEWER_LIMIT": "3"}
    assert choose(EARLIER, ["name=b"], "2Gi", True) == Choices(nodes=["name=b"], cache_size="2Gi", variables=variables)


def test_each_can_be_forgotten():
    assert choose(EARLIER, forget=["node", "--cache-size", "no-sandbox", *VARIABLES]) == Choices()
    assert not VARIABLES.keys() & os.environ.keys()


def test_a_misspelt_name_is_refused_without_showing_a_value():
    with pytest.raises(BadInputError, match=r"`nodes` is not remembered.*HTTPS_PROXY") as refusal:
        choose(EARLIER, forget=["nodes"])
    assert "proxy.invalid" not in refusal.value.detail

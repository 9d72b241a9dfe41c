"""What `trainshed restart` settles before it stops anything."""

import os
from unittest import mock

import pytest

from trainshed_deploy import restart
from trainshed_deploy.stack.home import Home
from trainshed_deploy.stack.options import StackOptions
from trainshed_deploy.stack.own_processes import Invocation
from trainshed_deploy.stack.roll import Roll
from trainshed_proto.errors import BadInputError


def test_it_takes_on_the_stacks_variables_and_refuses_a_malformed_one(tmp_path):
    (home := Home(tmp_path)).create()
    Roll(ready=True, temp_dir=tmp_path).write(home)  # this process passes for the supervisor
    with mock.patch.dict(os.environ, FORWARDED_ALLOW_IPS="127.0.0.2"):
        (started := Invocation.of_this_process(StackOptions(port=None, nodes=[], sandbox=None))).write(home)

    with mock.patch.dict(os.environ, TRAINSHED_HOME=str(tmp_path), TRAINSHED_SESSION_LIFETIME="soon"):
        with pytest.raises(BadInputError, match="TRAINSHED_SESSION_LIFETIME"):
            restart.restart()
        assert os.environ["FORWARDED_ALLOW_IPS"] == "127.0.0.2"
    assert Invocation.read(home) == started

"""For tests that start and stop stacks themselves."""

import uuid

import pytest

from tests.harness import Stack
from trainshed_deploy.programs import catalogue
from trainshed_deploy.up import download_programs


@pytest.fixture(scope="session")
def programs():
    download_programs()


@pytest.fixture
def idle(programs, tmp_path):
    """A stack that has never been started."""
    stack = Stack(tmp_path)
    yield stack
    stack.down()


@pytest.fixture
def word():
    """Goes in a command line, so that its processes can be found."""
    return uuid.uuid4().hex


@pytest.fixture
def forbidding(idle, tmp_path):
    """An idle stack on a machine where every bubblewrap fails as it does without user namespaces."""
    cache = tmp_path / "cache"
    bwrap = cache / catalogue.BUBBLEWRAP.folder / "bin/bwrap"
    bwrap.parent.mkdir(parents=True)
    bwrap.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n")
    bwrap.chmod(0o755)
    (bwrap.parents[1] / ".complete").touch()
    for program in (catalogue.POSTGRES, catalogue.NATS, catalogue.MINIO, catalogue.PASTA):
        (cache / program.folder).symlink_to(catalogue.cache_folder() / program.folder)
    idle.env |= {"TRAINSHED_CACHE": str(cache), "PATH": f"{bwrap.parent}:{idle.env['PATH']}"}
    return idle

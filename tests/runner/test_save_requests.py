"""`trainshed-save` and the node's side of it, on a real folder."""

import contextlib
import subprocess
from pathlib import Path, PurePosixPath

import pytest

from tests.harness import eventually
from trainshed_launch.launch_spec import RUN_FOLDER
from trainshed_launch.save_command import save_program
from trainshed_launch.save_requests import SAVE_REQUESTS
from trainshed_runner.outputs.save_requests import SaveRequests


@pytest.fixture
def node(tmp_path):
    (folder := tmp_path / RUN_FOLDER / SAVE_REQUESTS).mkdir(parents=True)
    [(path, text)] = save_program(PurePosixPath(tmp_path)).items()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    with contextlib.closing(SaveRequests(folder, 0)) as requests:
        yield requests, ["sh", str(path)]


def test_a_request_that_an_outage_interrupts_is_made_again_and_not_taken_for_answered(node):
    requests, command = node
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as script:
        try:
            eventually(lambda: requests.count() == 1)
            requests.say_whether_away(True)
            requests.put_off()
            assert "out of reach" in script.stderr.readline()
            requests.say_whether_away(False)
            assert (requests.count(), script.poll()) == (2, None)
            requests.answer(2)
            assert script.wait(30) == 0
        finally:
            script.kill()


@pytest.mark.parametrize(("arguments", "exit_code"), [(["0"], 0), (["1"], 1), (["--skip-outage"], 1)])
def test_a_script_that_has_gone_on_gets_no_save_at_some_later_moment(node, arguments, exit_code):
    requests, command = node
    with subprocess.Popen([*command, *arguments]) as script:
        eventually(lambda: requests.count() == 1)
        requests.say_whether_away(True)
        requests.put_off()
        assert script.wait(30) == exit_code
    requests.say_whether_away(False)
    assert requests.count() == 1

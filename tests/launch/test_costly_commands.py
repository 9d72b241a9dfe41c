import pytest

from tests.caps import run_capped
from trainshed_launch.resolution import resolve
from trainshed_launch.syntax import UnreadableError, parse
from trainshed_proto.spec import JobSpec


def commands_that_could_take_long():
    with pytest.raises(UnreadableError):
        parse(")" * 200_000)
    for word in ("torchrun ", "\n", "| tee ", "-c"):
        command = f"python train.py {{hyperparameters}} '{word * (29_000 // len(word))}'"
        spec = JobSpec(command=command, hyperparameters={"lr": "1"}, framework="pytorch", replicas=2)
        assert resolve(spec).command == command


def test_any_command_is_read_in_bounded_time():
    run_capped(commands_that_could_take_long)

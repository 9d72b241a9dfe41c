"""The client alone, without the `server` extra."""

import subprocess
import sys

import pytest

LIGHT = """
import sys
absent = "alembic asyncpg cryptography fastapi google jwt minio nats pydantic_settings pynvml rattler ray sqlalchemy"
sys.modules.update(dict.fromkeys(absent.split()))
from trainshed.cli import main
main()
"""


@pytest.mark.parametrize(
    ("command", "status", "printed"),
    [
        ("--help", 0, "doctor"),
        ("run job.yaml", 0, "hello"),
        ("down", 0, "No stack is running"),
        ("doctor", 1, "pip install 'trainshed[server]"),
        ("up", 1, "pip install 'trainshed[server]"),
        ("demo", 1, "pip install 'trainshed[server]"),
    ],
)
def test_a_command_works_or_says_what_to_install(idle, tmp_path, command, status, printed):
    (tmp_path / "job.yaml").write_text("command: echo hello")
    arguments = [sys.executable, "-c", LIGHT, *command.split()]
    result = subprocess.run(arguments, env=idle.env, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    assert printed in result.stdout + result.stderr

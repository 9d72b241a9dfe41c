"""A fork runs a module as a new process would."""

import subprocess
import sys

import pytest

PARENT = """
import ctypes, os, sys, tempfile, types
from trainshed_deploy.stack import forks

sys.is_the_parent, scratch = True, tempfile.TemporaryDirectory()
{setup}
forks.spawn(forks.python("child"), dict(os.environ), sys.stdout, parent_death_signal=None).wait()
assert os.path.isdir(scratch.name)
"""
NATIVE_THREAD = "c = ctypes.CDLL(None); c.pthread_create(ctypes.byref(ctypes.c_ulong()), None, c.pause, None)"


@pytest.mark.parametrize(
    ("setup", "is_fork"), [("", True), (NATIVE_THREAD, False), ("sys.modules['ray'] = types.ModuleType('ray')", False)]
)
def test_it_forks_only_where_that_is_safe_and_leaves_the_parents_files(setup, is_fork, tmp_path, monkeypatch):
    (tmp_path / "child.py").write_text("import sys; print(hasattr(sys, 'is_the_parent'))")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert subprocess.check_output([sys.executable, "-c", PARENT.format(setup=setup)], text=True) == f"{is_fork}\n"

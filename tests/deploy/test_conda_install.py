"""Downloads from conda-forge, here from an empty channel in a folder."""

import os
import subprocess
import sys

CALLER = """
import sys
from pathlib import Path
from trainshed_deploy.programs.sources import DownloadError, from_conda_forge
try:
    from_conda_forge("nodejs 22.*", Path("node").absolute(), Path("cache").absolute())
except DownloadError as error:
    print(error)
assert "rattler" not in sys.modules
"""


def test_a_failure_is_explained_and_leaves_no_thread_of_rattler_to_crash_the_caller_at_exit(tmp_path):
    (tmp_path / "noarch").mkdir()
    (tmp_path / "noarch/repodata.json").write_text('{"packages": {}}')
    variables = os.environ | {"TRAINSHED_CONDA_FORGE": tmp_path.as_uri()}
    caller = subprocess.run([sys.executable, "-c", CALLER], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert (caller.returncode, caller.stderr) == (0, "")
    assert "nodejs" in caller.stdout
    assert "Traceback" not in caller.stdout

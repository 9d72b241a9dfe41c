"""The build hook, in a small copy of the checkout and with stand-ins for Node and npm."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.harness import REPOSITORY

PAGE = "trainshed_gateway/console/built/index.html"
PROJECT = """
project = {name = "small", version = "1"}
[tool.hatch.build.targets.wheel]
packages = ["services/gateway/trainshed_gateway"]
hooks.custom.path = "scripts/build_hook.py"
"""
NPM = f"""#!/bin/sh
PATH=/usr/bin:/bin
echo $1 >> ../calls
mkdir -p node_modules $(dirname ../services/gateway/{PAGE})
[ $1 = ci ] || cp src/main.ts ../services/gateway/{PAGE}
"""


@pytest.fixture
def checkout(tmp_path):
    files = {
        "pyproject.toml": PROJECT,
        "services/gateway/trainshed_gateway/__init__.py": "",
        "console/package-lock.json": "{}",
        "console/src/main.ts": "first",
        "bin/node": "#!/bin/sh\necho v22.12.0",
        "bin/npm": NPM,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    shutil.copytree(REPOSITORY / "scripts", tmp_path / "scripts")
    shutil.copy(REPOSITORY / ".gitignore", tmp_path)
    return tmp_path


def built_page(checkout, **variables):
    (checkout / "channel").mkdir(exist_ok=True)
    variables = {"TRAINSHED_CONSOLE": "", "PATH": str(checkout / "bin")} | variables
    variables |= {"TRAINSHED_CACHE": str(checkout / "cache"), "TRAINSHED_CONDA_FORGE": (checkout / "channel").as_uri()}
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run(build, cwd=checkout, env=os.environ | variables, check=True, capture_output=True, text=True)
    with zipfile.ZipFile(next(checkout.glob("dist/*.whl"))) as wheel:
        return wheel.read(PAGE).decode() if PAGE in wheel.namelist() else None


def test_it_builds_only_what_has_changed(checkout):
    assert built_page(checkout) == "first"
    assert built_page(checkout, PATH="") == "first"
    (checkout / "console/src/main.ts").write_text("second")
    assert built_page(checkout, TRAINSHED_CONSOLE="skip") is None
    assert built_page(checkout) == "second"
    assert (checkout / "calls").read_text().split() == ["ci", "run", "run"]


def test_a_wheel_is_made_without_node_unless_the_console_is_required(checkout):
    (checkout / "bin/node").write_text("#!/bin/sh\necho v18.20.0")
    assert built_page(checkout) is None
    with pytest.raises(subprocess.CalledProcessError) as failure:
        built_page(checkout, TRAINSHED_CONSOLE="require")
    assert "Put Node 22.12 or later" in failure.value.stderr

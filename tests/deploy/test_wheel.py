"""What an installation outside the checkout gets."""

import subprocess
import sys
import zipfile

import pytest

from tests.harness import REPOSITORY


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return set(wheel.namelist())


def test_it_holds_the_demo(packed):
    files = ("job.yaml", "prepare_data.py", "src/train.py", "src/evaluate.py")
    assert {f"trainshed_deploy/examples/digits/{name}" for name in files} <= packed


def test_it_holds_the_built_console(packed):
    assert "trainshed_gateway/console/built/index.html" in packed
    assert any(name.startswith("trainshed_gateway/console/built/assets/") for name in packed)


def test_it_holds_every_migration(packed):
    migrations = {"/".join(path.parts[-3:]) for path in REPOSITORY.glob("services/*/*/migrations/*.py")}
    assert migrations
    assert migrations | {"trainshed_shared/migrations/env.py"} <= packed


def test_the_client_is_marked_as_typed(packed):
    assert {"trainshed/py.typed", "trainshed_proto/py.typed"} <= packed


def test_it_claims_no_name_but_its_own(packed):
    assert [name for name in packed if not name.startswith("trainshed") or name.endswith(".pyc")] == []

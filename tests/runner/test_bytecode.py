"""An environment's modules are compiled in the background, and no job meets a part of that."""

import contextlib
import marshal
import os
import resource
import subprocess
import sys

import pytest

from tests.harness import eventually
from tests.package_index import index_open_to_jobs
from tests.runner.test_changed_inputs import requirements
from trainshed_runner.core.environments.steps import bytecode as bytecode_step
from trainshed_runner.core.replica_folders import Setup

HAS_AND_MAY_WRITE = """python -c 'import apple, os; c = apple.__cached__
print(os.path.exists(c), os.access(c, os.W_OK), os.access(os.path.dirname(c), os.W_OK))'"""


@pytest.fixture
def environment(stack, tmp_path, name):
    """The keys of a job that uses it, and a function that gives its folder in the cache once that is compiled."""

    def compiled():
        [mark] = eventually(lambda: set(stack.home.glob("nodes/*/cache/environment-*/compiled")) - before)
        return mark.parent

    with index_open_to_jobs(stack, tmp_path) as index:
        index.add_wheel("apple")
        eventually(lambda: not list(stack.home.glob("nodes/*/bytecode")))
        before = set(stack.home.glob("nodes/*/cache/environment-*/compiled"))
        yield {"environment": requirements(index, "apple", f"# {name}")}, compiled


@pytest.mark.needs("one_node")
def test_a_waiting_jobs_environment_is_compiled_beforehand_and_it_cannot_change_that(
    client, jobs, environment, release
):
    (keys, compiled), whole_node = environment, {"cpu": next(iter(client.nodes.list())).cpu}
    running = jobs.submit("until [ -e /cache/go ]; do sleep 0.05; done", resources=whole_node)
    eventually(lambda: client.jobs.get(running.id).state == "running")
    waiting = jobs.submit(HAS_AND_MAY_WRITE, **keys)
    compiled()
    assert client.jobs.get(waiting.id).state == "queued"
    release(running)
    assert jobs.printed(jobs.wait(waiting))[-1] == "True False False"


@pytest.mark.needs("one_node")
def test_no_job_waits_for_the_compiler_and_a_killed_runner_leaves_nothing_of_it(stack, client, jobs, environment):
    keys, compiled = environment
    jobs.run("true", **keys)
    [module] = (entry := compiled()).rglob("apple.py")
    for file in (entry / "compiled", *entry.rglob("apple.*.pyc")):
        file.unlink()
    os.mkfifo(endless := module.with_name("endless.py"))
    try:
        assert jobs.run("python -c 'import apple'", **keys).state == "succeeded"
        writer = eventually(lambda: opened_by_a_reader(endless))
        [record] = stack.home.glob("nodes/a/bytecode/*.json")
        cgroups = list(filter(None, Setup.model_validate_json(record.read_text()).cgroup or ()))
        assert all(each.exists() for each in cgroups)
        stack.runner().kill()
        eventually(lambda: not any(each.exists() for each in (record.parent, *cgroups)))
        with writer, pytest.raises(BrokenPipeError):
            writer.write(b"pass")
    finally:
        endless.unlink()
    jobs.run("true", **keys)
    assert list(compiled().rglob("apple.*.pyc"))


def opened_by_a_reader(pipe):
    with contextlib.suppress(OSError):
        return os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0)
    return None


def compile_in(prefix, source, store, **options):
    """An environment that links `source`. Returns the step's exit code, and the code in each file of bytecode."""
    if not (packages := prefix / "lib/python3/site-packages").exists():
        packages.mkdir(parents=True)
        (prefix / "bin").mkdir()
        (prefix / "bin/python").symlink_to(sys.executable)
        (packages / "apple.py").hardlink_to(source)
        (packages / "template.py").write_text("{% not Python %}")
    store.mkdir(exist_ok=True)
    step = subprocess.run([sys.executable, "-P", bytecode_step.__file__, prefix, store], capture_output=True, **options)
    return step.returncode, [marshal.loads(file.read_bytes()[16:]) for file in packages.glob("__pycache__/*")]


def test_a_module_is_compiled_once_for_all_environments_that_link_it(tmp_path):
    def compiled(name):
        _, [code] = compile_in(tmp_path / name, source, tmp_path / "store")
        return code

    (source := tmp_path / "apple.py").write_text("taste = 'sour'")
    assert compiled("first").co_filename == compiled("second").co_filename
    source.write_text("taste = 'sweet'")
    assert "sweet" in compiled("third").co_consts


def test_a_write_that_falls_short_leaves_nothing_and_is_made_up_for(tmp_path):
    def with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    (source := tmp_path / "apple.py").write_text(f"taste = {(taste := 'sour' * 4096)!r}")
    prefix, store = tmp_path / "environment", tmp_path / "store"
    assert compile_in(prefix, source, store, preexec_fn=with_little_room) == (1, [])
    assert (sorted(each.name for each in prefix.iterdir()), list(store.iterdir())) == (["bin", "lib"], [])
    status, [code] = compile_in(prefix, source, store)
    assert (status, code.co_consts[0]) == (0, taste)

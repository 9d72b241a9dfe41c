"""Each layout in `trainshed run`: in the sandbox, without one, and in an image."""

import shutil
import signal
from typing import get_args

import pytest

from tests.image_registry import ImageRegistry, layer, programs
from trainshed._job_file import WrittenFile
from trainshed_deploy.local_run import run_locally
from trainshed_deploy.programs.catalogue import BUBBLEWRAP, cache_folder
from trainshed_proto.errors import BadInputError
from trainshed_proto.spec import Layout

PACKED = {"ti": "set.zip", "sagemaker": "set.zip", "c2net-npu": "set.zip"}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    (folder / BUBBLEWRAP.folder).symlink_to(cache_folder() / BUBBLEWRAP.folder)
    return folder


@pytest.fixture(scope="module")
def image():
    registry = ImageRegistry()
    own = {
        "opt/ml/code/train": "#!/bin/sh\ncat /root/conda ../input/config/hyperparameters.json\n",
        "root/conda": "mine",
    }
    yield {"image": registry.push("a", [programs(sh="sh", cat="cat"), layer(own)], env=["PATH=/bin:/opt/ml/code"])}
    registry.shutdown()


@pytest.fixture
def run(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("TRAINSHED_CACHE", str(cache))
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # the handlers would outlast the test
    monkeypatch.chdir(tmp_path)

    def job(layout, command, *, sandboxed=True, **keys):
        written = WrittenFile.load({"layout": layout, "command": command, **keys})
        return run_locally(written, tmp_path / "out", sandboxed=sandboxed)[2]

    return job


@pytest.fixture
def folder(tmp_path):
    def create(name, files, packed_as=None):
        for path, text in files.items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_text(text)
        return shutil.make_archive(tmp_path / name, packed_as, tmp_path / name) if packed_as else name

    return create


@pytest.mark.parametrize("where", ["sandbox", "plain", "image"])
@pytest.mark.parametrize("layout", [name for name in get_args(Layout) if name != "native"])
def test_a_job_finds_its_code_data_and_output(run, folder, image, tmp_path, layout, where):
    script = 'cd "$TRAINSHED_DATA_TRAIN" && : > ~/probe && echo * > "$TRAINSHED_OUTPUT_DIR/seen"'
    keys = {
        "code": folder("src", {"a.sh": script}),
        "datasets": {"train": {"path": folder("set", {"rows": ""}, "zip")}},
    }
    keys |= {"hyperparameters": {"odd-name": 1}, "environment": image if where == "image" else None}
    assert run(layout, "sh a.sh", sandboxed=where != "plain", **keys).reason is None
    assert (tmp_path / "out/seen").read_text().strip() == PACKED.get(layout, "rows")


def test_an_image_keeps_its_own_home_and_train_program(run, image, capsys):
    assert run("sagemaker", "train", environment=image, hyperparameters={"lr": 1}).reason is None
    assert 'mine{"lr": "1"}' in capsys.readouterr().out


def test_c2net_unpacks_several_tars_side_by_side(run, folder, capsys):
    files = {"A": {"cats/1": ""}, "B": {"dogs/2": ""}, "C": {"cats/3": ""}}
    tars = {name: {"path": folder(name, files[name], "gztar")} for name in files}
    datasets = {"a": tars["A"], "b": tars["B"], "z": {"path": folder("Z", {"4": ""}, "zip")}}
    run("c2net", "cd /tmp/dataset; echo */*", datasets=datasets)
    assert capsys.readouterr().out.split() == ["Z/4", "cats/1", "dogs/2"]
    with pytest.raises(BadInputError, match="cover each other at /tmp/dataset/cats"):
        run("c2net", "true", datasets=tars)


def test_a_dataset_with_many_files_is_mounted_whole(run, folder, capsys):
    datasets = {"training": {"path": folder("many", dict.fromkeys(map(str, range(150)), ""))}}
    run("ti", "ls $TM_CHANNEL_TRAINING | wc -l", datasets=datasets)
    assert capsys.readouterr().out.split() == ["150"]


def test_the_uploader_adds_another_folder_to_the_output(run, tmp_path):
    command = "mkdir /tmp/mine; echo a > /tmp/mine/a; cd /tmp/script_for_grampus; ./uploader_for_gpu /tmp/mine/"
    assert run("openi", f"{command} && ! ./uploader_for_gpu /absent").reason is None
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a"]


def test_c2net_npu_zips_a_folder_and_has_a_spare_unzip(run, folder, capsys):
    command = "/opt/trainshed/job/spare/unzip -q $TRAINSHED_DATA_SET/set.zip -d x; cat x/a/b; : {hyperparameters}"
    run("c2net-npu", command, datasets={"set": {"path": folder("rows", {"a/b": "inside"})}})
    assert capsys.readouterr().out.split() == ["inside"]


@pytest.mark.slow
def test_sagemaker_installs_the_codes_package_and_says_when_it_cannot(run, folder, capsys):
    files = {"setup.py": "import setuptools; setuptools.setup(name='mine', py_modules=['m'], package_dir={'': 'lib'})"}
    code = folder("src", files | {"lib/m.py": "print('installed')", "go.sh": "#!/bin/sh\npython -c 'import m'"})
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    assert run("sagemaker", "./go.sh", code=code, env=offline).reason is None
    assert capsys.readouterr().out.endswith("\ninstalled\n")
    folder("src", {"requirements.txt": "absent"})
    outcome = run("sagemaker", "./go.sh", code=code, env=offline)
    assert outcome.reason == "pip could not install requirements.txt. The log says why."


def test_a_failure_file_counts_only_as_a_plain_file_of_a_failed_command(run, tmp_path):
    (tmp_path / "private").write_text("not the job's")
    assert run("ti", "echo no rows > $TM_OUTPUT_DATA_DIR/failure; exit 1").reason == "no rows"
    assert run("ti", "echo no rows > /opt/ml/output/failure").reason is None
    for making in (f"ln -s {tmp_path}/private", "mkfifo"):
        assert run("ti", f"{making} /opt/ml/output/failure; exit 1").reason == "The command exited with code 1."


def test_a_link_in_the_place_of_the_model_folder_is_refused(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/model").symlink_to(tmp_path)
    with pytest.raises(BadInputError, match="needs the folder /opt/ml/model"):
        run("ti", "true")

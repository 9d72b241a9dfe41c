"""A script in each platform's idiom, on the real stack."""

import json
import shutil
import textwrap

import pytest

from tests.harness import eventually
from tests.image_registry import ImageRegistry, layer, programs
from tests.package_index import PackageIndex

pytestmark = pytest.mark.needs("one_node")


@pytest.fixture
def folder(tmp_path):
    def create(name, files):
        for path, text in files.items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_text(textwrap.dedent(text))
        return tmp_path / name

    return create


@pytest.fixture
def archive(folder, tmp_path):
    def create(stem, files, kind="zip"):
        return {"path": shutil.make_archive(tmp_path / stem, kind, folder(f"{stem}-files", files))}

    return create


@pytest.fixture
def outputs(client, tmp_path):
    def read(job):
        target = tmp_path / job.id
        shutil.rmtree(target, ignore_errors=True)
        client.jobs.download(job.id, target)
        return {str(path.relative_to(target)): path.read_text() for path in target.rglob("*") if path.is_file()}

    return read


@pytest.fixture
def pip_options(stack, tmp_path):
    (tmp_path / "index").mkdir()
    index = PackageIndex(tmp_path / "index")
    index.add_wheel("helper")
    stack.open_to_jobs(index.server_port)
    yield index.pip_options.replace(" --", "\n--")
    index.shutdown()
    stack.open_to_jobs()


def test_openi_trains_then_is_published_and_evaluated(client, jobs, folder, archive, outputs, name):
    train = """
        import argparse, shutil
        parser = argparse.ArgumentParser()
        parser.add_argument("--epoch_size", type=int)
        print(parser.parse_args().epoch_size)
        shutil.copy("/dataset/train/rows", "/model/lenet.pkl")
        open("/model/notes.txt", "w").close()
    """
    infer = """
        import argparse, os
        from c2net.context import prepare
        parser = argparse.ArgumentParser()
        parser.add_argument("--modelname")
        weights, context = open("/model/" + parser.parse_args().modelname).read(), prepare()
        assert os.path.exists(context.code_path + "/lenet_example/train.py")
        assert os.path.exists(context.dataset_path + "/Held.out/rows")
        open("/result/seen", "w").write(weights + " " + " ".join(sorted(os.listdir("/dataset"))))
    """
    code, mnist = folder("LeNet_Example", {"train.py": train, "infer.py": infer}), archive("MNIST", {"train/rows": "7"})
    keys = {"layout": "openi", "code": code, "datasets": {"a": mnist}, "hyperparameters": {"epoch_size": 3}}
    job = jobs.run("python /code/train.py", **keys)
    assert jobs.printed(job) == ["3"]
    client.jobs.publish(job.id, name=name)
    assert jobs.client.jobs.dry_run({"model": name, "datasets": {"a": mnist}}).mounts["/model"] == "writable"
    datasets = {"a": mnist, "b": archive("Held.out", {"rows": ""})}
    evaluation = jobs.wait(client.jobs.evaluate(job.id, command="python infer.py", datasets=datasets))
    jobs.printed(evaluation)
    assert outputs(evaluation) == {"seen": "7 Held.out MNIST"}


def test_c2net_uploads_in_mid_run_and_suits_the_real_package(client, jobs, folder, archive, outputs, release, name):
    client.models.register({"name": name, "weights": folder("weights", {"start.ckpt": "w"})})
    script = f"""
        import os, sys, time
        from c2net.context import prepare, upload_output
        context = prepare()
        assert (os.getcwd(), context.output_path) == ("/tmp/code/my_repo", "/tmp/output")
        assert sys.argv[1:] == ["--ckpt_url=/tmp/pretrainmodel/start.ckpt"]
        assert open(context.pretrain_model_path + "/{name}/start.ckpt").read() == "w"
        assert os.listdir(context.dataset_path + "/MNIST") == ["top"] and os.listdir("/tmp/dataset") == ["train"]
        open("/tmp/dataset/labels.cache", "w").close()
        open("/tmp/output/epoch-1", "w").write("early")
        print("uploaded", os.system("cd /tmp/script_for_grampus/ &&./uploader_for_gpu /tmp/output/"))
        while not os.path.exists("/cache/go"):
            time.sleep(0.05)
        upload_output()
    """
    job = jobs.submit(
        "python train.py",
        layout="c2net",
        code=folder("My_Repo", {"train.py": script}),
        datasets={"data": archive("MNIST", {"top/train/rows": ""}, "gztar")},
        pretrained={"model": name},
    )
    eventually(lambda: "uploaded 0" in jobs.log(job) or client.jobs.get(job.id).state == "failed")
    assert client.jobs.get(job.id).state == "running", jobs.log(job)
    assert outputs(job) == {"epoch-1": "early"}
    release(job)
    jobs.printed(jobs.wait(job))


def test_openi_npu_copies_through_moxing(client, jobs, folder, archive, outputs, name):
    client.storages.add(name, folder=folder("nas", {"two": "2"}))
    script = """
        import argparse, json, os
        import moxing as mox
        parser = argparse.ArgumentParser()
        for name in ("data_url", "multi_data_url", "train_url", "device_target"):
            parser.add_argument("--" + name, required=True)
        args = parser.parse_args()
        for entry in json.loads(args.multi_data_url):
            mox.file.copy_parallel(entry["dataset_url"], "/cache/data/" + entry["dataset_name"])
        mox.file.copy_parallel("/cache/data", args.train_url)
        os.makedirs("/home/work/user-job-dir/model")
        print(args.device_target, os.getenv("RANK_SIZE"), os.getenv("RANK_ID"), mox.file.list_directory(args.data_url))
    """
    datasets = {"z": archive("First", {"one": "1"}), "Second": {"storage": name}}
    job = jobs.run_script(script, layout="openi-npu", datasets=datasets)
    assert jobs.printed(job) == ["CPU 1 0 ['one']"]
    assert outputs(job) == {"First/one": "1", "Second/two": "2"}


def test_c2net_npu_gets_archives_even_of_folders(jobs, folder, archive, outputs):
    script = """
        import json, os, sys
        import moxing as mox
        from c2net.context import prepare
        args = dict(word[2:].split("=", 1) for word in sys.argv[1:])
        assert set(args) == {"multi_data_url", "train_url", "device_target"} and os.getcwd() == "/cache/code"
        for entry in json.loads(args["multi_data_url"]):
            packed = "/cache/data/" + entry["dataset_name"]
            mox.file.copy(entry["dataset_url"], packed)
            assert os.system(f"unzip -q {packed} -d /cache/output/{entry['dataset_name'][:-4]}") == 0
        assert os.system("cd /cache/script_for_grampus/ &&./uploader_for_npu /cache/output/") == 0
        mox.file.copy_parallel("/cache/output", args["train_url"])
        assert open(prepare().dataset_path + "/MNIST/train/one").read() == "1"
    """
    datasets = {"a": archive("MNIST", {"train/one": "1"}), "loose": {"path": folder("rows", {"two": "2"})}}
    job = jobs.run_script(script, layout="c2net-npu", datasets=datasets)
    jobs.printed(job)
    assert outputs(job) == {"MNIST/train/one": "1", "loose/two": "2"}


def test_modelarts_installs_resumes_and_collects_dumps(client, jobs, folder, archive, outputs, pip_options):
    script = """
        import argparse, ast, os, sys
        import helper, resnet.tools
        parser = argparse.ArgumentParser()
        parser.add_argument("--data_url")
        parser.add_argument("--train_url")
        parser.add_argument("--enable_modelarts", type=ast.literal_eval)
        args = parser.parse_args()
        print(args.data_url, os.listdir(args.data_url), args.enable_modelarts, os.listdir(args.train_url))
        if not os.listdir(args.train_url):
            open(args.train_url + "/last.ckpt", "w").close()
            os.system("trainshed-save")
            sys.exit(1)
        open(os.environ["PROFILING_DIR"] + "/trace", "w").close()
    """
    files = {"train.py": script, "tools.py": "", "pip-requirements.txt": f"{pip_options}\nhelper\n"}
    keys = {"code": folder("resnet", files), "datasets": {"train": archive("set", {"rows": ""})}, "resumable": True}
    job = jobs.run("python train.py", layout="modelarts", hyperparameters={"enable_modelarts": True}, **keys)
    assert job.state == "failed"
    log = jobs.printed(jobs.wait(client.jobs.resume(job.id)))
    start = "/home/ma-user/modelarts/inputs/data_url_0 ['rows'] True"
    assert [line for line in log if line.startswith("/home")] == [f"{start} []", f"{start} ['last.ckpt']"]
    assert outputs(job) == {"last.ckpt": "", "profiling/trace": ""}


def test_modelarts_obs_shifts_os_to_addresses(jobs, archive, outputs):
    script = """
        import os, sys
        import moxing as mox
        mox.file.shift("os", "mox")
        args = dict(word[2:].split("=", 1) for word in sys.argv[1:])
        for name in os.listdir(args["data_url"]):
            with open(os.path.join(args["train_url"], "model", name), "w") as file:
                file.write(open(args["data_url"] + name).read() * 2)
        print(os.environ["HOME"], os.path.exists("obs://somebody-elses/bucket"))
    """
    job = jobs.run_script(script, layout="modelarts-obs", datasets={"train": archive("set", {"rows": "ab"})})
    assert (jobs.printed(job), outputs(job)) == (["/home/work False"], {"model/rows": "abab"})


def test_ti_hosts_find_each_other_and_unpack_their_channel(jobs, archive, outputs):
    script = """
        import json, os, socket, sys, shutil
        channel, me = os.environ["TM_CHANNEL_TRAINING"], os.environ["TM_CURRENT_HOST"]
        shutil.unpack_archive(channel + "/set.tar.gz", channel)
        assert json.load(open("/opt/ml/input/config/resourceconfig.json"))["current_host"] == socket.gethostname() == me
        assert all(map(socket.gethostbyname, json.loads(os.environ["TM_HOSTS"])))
        with open(os.path.join(os.environ["TM_MODEL_DIR"], me), "w") as file:
            json.dump([sys.argv[1:], os.environ["TM_HP_BATCH-SIZE"], open(channel + "/rows").read()], file)
    """
    keys = {"datasets": {"training": archive("set", {"rows": "r"}, "gztar")}, "resources": {"cpu": 0.5}}
    job = jobs.run_script(
        script, layout="ti", framework="custom", replicas=2, hyperparameters={"batch-size": 8}, **keys
    )
    jobs.printed(job)
    seen = json.dumps([["--batch-size", "8"], "8", "r"])
    assert outputs(job) == {"model/algo-host-0": seen, "model/algo-host-1": seen}


def test_sagemakers_failure_file_is_the_reason_and_checkpoints_return(client, jobs, outputs):
    script = """
        import json, os, sys
        if not os.listdir("/opt/ml/checkpoints"):
            open("/opt/ml/checkpoints/1", "w").write(json.loads(os.environ["SM_TRAINING_ENV"])["current_host"])
            os.symlink("/opt/ml/checkpoints/1", "/opt/ml/model/best")
            open("/opt/ml/output/failure", "w").write("The key " + os.environ["KEY"] + " was refused.\\n")
            os.system("trainshed-save")
        sys.exit(3)
    """
    job = jobs.run_script(script, layout="sagemaker", resumable=True, secret_env={"KEY": "hunter2"})
    assert (job.state, job.exit_code, job.reason) == ("failed", 3, "The key ******** was refused.")
    job = jobs.wait(client.jobs.resume(job.id))
    assert job.reason == "The command exited with code 3."
    assert outputs(job) == {"checkpoints/1": "algo-1", "model/best": "algo-1"}


def test_volcengine_launches_its_own_ranks_beside_a_storage(client, jobs, folder, name):
    client.storages.add(name, folder=folder("nas", {"rows": "shared"}))
    script = """
        import os, socket
        first = os.environ["MLP_WORKER_0_HOST"], int(os.environ["MLP_WORKER_0_PORT"])
        if os.environ["MLP_ROLE_INDEX"] == "0":
            heard = socket.create_server(first).accept()[0].recv(99).decode()
            print(os.environ["MLP_ROLE"], os.environ["MLP_WORKER_NUM"], heard, os.environ["TRAINSHED_OUTPUT_DIR"])
        else:
            while (peer := socket.socket()).connect_ex(first):
                os.system("sleep 0.05")
            peer.send(open("/output/rows", "rb").read())
    """
    job = jobs.run(
        "python /root/code/demo/main.py",
        layout="volcengine",
        code=folder("demo", {"main.py": script}),
        code_name="demo",
        framework="pytorch",
        replicas=2,
        resources={"cpu": 0.5},
        mounts={"/output": {"storage": name}},
    )
    assert jobs.printed(job) == ["WORKER 2 shared /opt/trainshed/output"]


def test_the_stacks_unprivileged_user_can_work_in_an_image(jobs, archive, outputs):
    registry = ImageRegistry()
    image = registry.push("a", [programs(sh="sh", cat="cat"), layer({"root/conda": "mine"})], env=["PATH=/bin"])
    command = "cat ~/conda /tmp/dataset/rows > /tmp/output/a && : > /tmp/code/b && : > /tmp/dataset/c && : > ~/d"
    job = jobs.run(command, layout="c2net", environment={"image": image}, datasets={"a": archive("a", {"rows": "!"})})
    registry.shutdown()
    jobs.printed(job)
    assert outputs(job) == {"a": "mine!"}


def test_a_dry_run_shows_the_layouts_arguments(client, archive):
    job = {"command": "python a.py", "layout": "c2net-npu", "datasets": {"a": archive("MNIST", {"rows": ""})}}
    assert '"dataset_name": "MNIST.zip"' in client.jobs.dry_run(job).command

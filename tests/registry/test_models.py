"""The model library, and training from it."""

import json

import jsonschema
import pytest

import trainshed
from tests.harness import eventually

pytestmark = pytest.mark.needs("one_node")

SCRIPT = """
import json, pathlib, sys
weights = {str(file): file.read_text() for file in pathlib.Path("/pretrained").rglob("*") if file.is_file()}
print(json.dumps([sys.argv[1:], weights]))
"""
TRAINING = {
    "command": "python main.py",
    "hyperparameters": {
        "lr": {"type": "float", "default": "1e-3", "min": 0, "max": 1, "help": "The learning rate."},
        "optimizer": {"default": "adam", "choices": ["adam", "sgd"]},
        "epochs": {"type": "int"},
    },
    "datasets": ["train"],
    "arguments": {"output": "out", "pretrained": "init", "datasets": {"train": "data"}},
    "resources": {"default": {"cpu": 0.5}, "max": {"cpu": 2}},
    "incremental": True,
}


@pytest.fixture
def register(client, name, tmp_path):
    """Registers a version of the model `name`. There is a dataset of that name too."""
    (tmp_path / "main.py").write_text(SCRIPT)
    client.datasets.upload(name, tmp_path / "main.py")

    def create(weights=None, **keys):
        if weights:
            (tmp_path / "w.txt").write_text(weights)
            keys["weights"] = tmp_path / "w.txt"
        return client.models.register({"name": name, "code": tmp_path / "main.py", "training": TRAINING, **keys})

    return create


def seen_by(jobs, **spec):
    return json.loads(jobs.printed(jobs.wait(jobs.client.jobs.submit(spec)))[0])


def test_versions_aliases_and_search(client, register, name, tmp_path):
    assert register("one", description="残差网络", tags=[name, "a"]).reference == f"{name}@1"
    assert register("two", tags=["b"]).version == 2
    client.models.set_alias(f"{name}@1", "best")
    assert [client.models.get(each).version for each in (name, f"{name}@best", f"{name}@latest")] == [2, 1, 2]
    client.models.set_alias(name, "best")
    assert [version.aliases for version in client.models.versions(name)] == [["best"], []]
    assert [file.read_text() for file in client.models.download(f"{name}@1", tmp_path / "back")] == ["one"]
    assert [file.path for file in client.models.files(name, part="code")] == ["main.py"]
    for filters in ({"search": name.upper()}, {"tags": [name, "b"]}, {"search": "残差", "tags": [name]}):
        assert [model.name for model in client.models.list(**filters)] == [name]
    assert client.models.update(name, tags=["c"]).description == "残差网络"
    assert list(client.models.list(tags=[name])) == []
    with pytest.raises(trainshed.BadInputError, match="starts with a letter"):
        client.models.set_alias(name, "1")
    client.models.delete(f"{name}@best")
    with pytest.raises(trainshed.NotFoundError, match="Its latest is 1"):
        client.models.get(f"{name}@best")
    assert register().version == 3


def test_a_model_fills_in_the_job_for_any_user(stack, jobs, register, name, new_user):
    register("base")
    with stack.client(new_user()[1]) as other:
        job = other.jobs.submit({"model": name, "datasets": {"train": name}, "hyperparameters": {"epochs": "007"}})
        for change in (
            lambda: other.models.delete(name, all_versions=True),
            lambda: other.models.set_alias(name, "best"),
        ):
            with pytest.raises(trainshed.ForbiddenError):
                change()
    arguments, weights = json.loads(jobs.printed(jobs.wait(job))[0])
    assert arguments == [
        *("--out=/output", "--init=/pretrained", "--data=/data/train"),
        *("--lr=1e-3", "--optimizer=adam", "--epochs=007"),
    ]
    assert weights == {"/pretrained/w.txt": "base"}
    assert (job.spec["model"], job.spec["resources"]["cpu"]) == (f"{name}@1", 0.5)


@pytest.mark.parametrize(
    ("keys", "field", "advice"),
    [
        ({"hyperparameters": {"lr": "fast"}}, "hyperparameters.lr", "not a number"),
        ({"hyperparameters": {"lr": "2"}}, "hyperparameters.lr", "at most 1"),
        ({"hyperparameters": {"optimizer": "adamw"}}, "hyperparameters.optimizer", "Did you mean `adam`?"),
        ({"hyperparameters": {"epoch": "2"}}, "hyperparameters.epoch", "Did you mean `epochs`?"),
        ({"datasets": {}}, "datasets.train", "needs this channel"),
        ({"resources": {"cpu": 3}}, "resources.cpu", "at most 2"),
        ({"kind": "evaluation"}, "command", "no evaluation configuration"),
        ({"pretrained": [{"job": "t-0"}]}, "pretrained", "no job"),
    ],
)
def test_a_wrong_job_is_refused_before_queueing(client, register, name, keys, field, advice):
    register()
    with pytest.raises(trainshed.BadInputError) as refusal:
        client.jobs.submit({"model": name, "datasets": {"train": name}, **keys})
    assert [(error.field, advice in error.message) for error in refusal.value.errors] == [(field, True)]
    assert list(client.jobs.list(model=f"{name}@1")) == []


def test_a_model_for_another_architecture_is_refused(client, register, name):
    [node] = client.nodes.list()
    register(arch="aarch64" if node.arch == "x86_64" else "x86_64")
    with pytest.raises(trainshed.BadInputError, match="No node has the architecture"):
        client.jobs.submit({"model": name, "datasets": {"train": name}})


def test_editing_a_configuration_changes_no_past_job(jobs, client, register, name):
    register()
    blocker = jobs.submit("sleep 600", resources={"cpu": 4})
    waiting = client.jobs.submit({"model": name, "datasets": {"train": name}})
    client.models.configure(name, "training", {"command": "python main.py edited"})
    client.jobs.stop(blocker.id)
    assert "--lr=1e-3" in jobs.printed(jobs.wait(waiting))[0]
    assert seen_by(jobs, model=name) == [["edited"], {}]


def test_the_schema_draws_a_form_whose_values_make_a_job(client, register, name):
    register()
    schema = client.models.schema(name)
    jsonschema.Draft202012Validator.check_schema(schema)
    lr = schema["properties"]["hyperparameters"]["properties"]["lr"]
    assert lr == {"type": "number", "description": "The learning rate.", "default": 0.001, "minimum": 0, "maximum": 1}
    form = jsonschema.Draft202012Validator(schema)
    filled = {"hyperparameters": {"lr": 0.5, "optimizer": "sgd"}, "datasets": {"train": name}, "resources": {"cpu": 2}}
    assert form.is_valid(filled)
    assert client.jobs.submit({"model": name, **filled}).spec["hyperparameters"]["lr"] == "0.5"
    for wrong in ({"datasets": {}}, {"hyperparameters": {"lr": 2}}, {"resources": {"cpu": 3}}):
        assert not form.is_valid(filled | wrong)


def test_pretrained_weights_come_from_jobs_and_versions(jobs, client, register, name):
    register("base")
    earlier = jobs.run("cd /output; mkdir 9; echo -n nine > 9/w.txt; ln -s 9/w.txt last.txt")
    spec = {"model": name, "datasets": {"train": name}}
    arguments, weights = seen_by(jobs, **spec, pretrained=[{"job": earlier.id, "path": "last.txt"}])
    assert ("--init=/pretrained/last.txt" in arguments, weights) == (True, {"/pretrained/last.txt": "nine"})
    _, weights = seen_by(jobs, **spec, pretrained=[{"job": earlier.id, "path": "9"}, {"model": name}])
    assert weights == {"/pretrained/9/w.txt": "nine", "/pretrained/w.txt": "base"}
    for sources, advice in (
        ([{"job": earlier.id, "path": "lats.txt"}], "Did you mean `last.txt`"),
        ([{"job": earlier.id, "path": "9/w.txt"}, {"model": name}], "both have 'w.txt'"),
    ):
        with pytest.raises(trainshed.BadInputError, match=advice):
            client.jobs.submit({**spec, "pretrained": sources})
    client.models.configure(name, "training", TRAINING | {"incremental": False})
    with pytest.raises(trainshed.BadInputError, match="incremental: true"):
        client.jobs.submit({**spec, "pretrained": [{"job": earlier.id}]})


def test_deleting_frees_space_but_never_what_a_job_needs(jobs, client, store, register, name):
    before = store.sizes("registry").keys()
    register(f"{name} base")
    objects = store.sizes("registry").keys() - before
    earlier = jobs.run(f"echo {name} > /output/earlier.txt")
    blocker = jobs.submit("sleep 600", resources={"cpu": 4})
    waiting = jobs.submit("cat /pretrained/*", pretrained=[{"job": earlier.id}, {"model": name}])
    client.models.delete(name, all_versions=True)
    client.jobs.delete(earlier.id)
    eventually(lambda: not store.sizes(f"jobs/{earlier.id}/1/worker-0/log"))
    client.jobs.stop(blocker.id)
    assert jobs.printed(jobs.wait(waiting)) == [name, f"{name} base"]
    client.jobs.delete(waiting.id)
    eventually(lambda: objects.isdisjoint(store.sizes("registry")) and not store.sizes(f"jobs/{earlier.id}"))

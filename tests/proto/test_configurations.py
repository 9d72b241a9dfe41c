"""Model files."""

import pytest

from tests.harness import REPOSITORY
from trainshed_proto.configurations import Configuration
from trainshed_proto.documents import dump_document, parse_document
from trainshed_proto.errors import BadInputError
from trainshed_proto.models import ModelFile
from trainshed_proto.resources import Resources
from trainshed_proto.validation import validate


def configuration(text):
    return validate(Configuration, parse_document(f"command: python train.py\n{text}".encode()))


@pytest.mark.parametrize("file", sorted(REPOSITORY.glob("examples/*/model.yaml")), ids=lambda file: file.parent.name)
def test_a_configuration_survives_being_printed_and_read_again(file):
    stored = validate(ModelFile, parse_document(file.read_bytes())).training.to_document()
    assert validate(Configuration, parse_document(dump_document(stored).encode())).to_document() == stored


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hyperparameters: {lr: {type: flaot}}", "hyperparameters.lr.type: .*Did you mean `float`"),
        ("hyperparameters: {lr: {type: float, default: 2, max: 1}}", "hyperparameters.lr: `2` is too large"),
        ("hyperparameters: {n: {type: int, choices: [1, two]}}", "`two` is not a whole number"),
        ("hyperparameters: {n: {min: 1}}", "need `type: int`"),
        ("hyperparameters: {lr: 0.1}", "hyperparameters.lr: .*like {type: float, default: 0.1}"),
        ("arguments: {datasets: {train: data}}", "not under `datasets`"),
        ("resources: {default: {cpu: 4}, max: {cpu: 2}}", "default cpu is not permitted"),
        ("resumeable: true", "Did you mean `resumable`"),
    ],
)
def test_a_configuration_that_contradicts_itself_is_refused(text, message):
    with pytest.raises(BadInputError, match=message):
        configuration(text)


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        ("{type: int, min: 1}", ["007", "+3"], ["0", "1.0", "1e3", "1_000", None]),
        ("{type: float, max: 1}", ["1e-3", "1", ".5", "1E-3"], ["nan", "inf", "1e999", "1,5", "1.01"]),
        ("{type: bool}", ["no", "True", None], ["maybe"]),
        ("{type: float, choices: [0.1, 1e-3]}", ["0.10", "0.001"], ["0.2"]),
    ],
)
def test_values_are_judged_by_type_range_and_choices(declared, good, bad):
    parameter = configuration(f"hyperparameters: {{x: {declared}}}").hyperparameters["x"]
    for text in good:
        parameter.check(text)
    for text in bad:
        with pytest.raises(ValueError, match=r"\.|\?"):
            parameter.check(text)


def test_only_written_limits_on_resources_hold():
    stored = configuration("resources: {min: {memory: 1Gi}, max: {cpu: 2}}").to_document()
    rules = Configuration.model_validate(stored).resources
    assert rules.objections(Resources(gpu=8)) == {}
    assert rules.objections(Resources(cpu=3, memory="512Mi")).keys() == {"cpu", "memory"}

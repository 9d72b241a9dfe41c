import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainshed_proto.documents import dump_document, merge, parse_document, parse_overrides
from trainshed_proto.errors import BadInputError

TEXT = "# 训练\nname: 手写数字\ncommand: |\n  cd src\n  python train.py\nhyperparameters: {lr: 1e-3}\n"
DOCUMENT = {"name": "手写数字", "command": "cd src\npython train.py\n", "hyperparameters": {"lr": "1e-3"}}


def refusal(content):
    with pytest.raises(BadInputError) as caught:
        parse_document(content.encode() if isinstance(content, str) else content)
    return caught.value.detail


@pytest.mark.parametrize("section", ["hyperparameters", "env", "secret_env"])
@pytest.mark.parametrize("typed", ["1e-3", "1.10", "007", "no", "True", "null", "~", "0x1F", "1:30", "2024-01-02", "="])
def test_yaml_values_stay_as_typed(section, typed):
    assert parse_document(f"{section}:\n  x: {typed}\n".encode()) == {section: {"x": typed}}


@pytest.mark.parametrize("typed", ["1e-3", "1.10", "1E+5", "-0", "007", "no", "NaN", "9" * 5000], ids=lambda x: x[:9])
def test_json_values_stay_as_typed(typed):
    assert parse_document(f'{{"hyperparameters": {{"x": {typed}}}}}'.encode()) == {"hyperparameters": {"x": typed}}


def test_what_means_no_value():
    assert parse_document(b"name: null\nhyperparameters:\n  flag:\n") == {
        "name": None,
        "hyperparameters": {"flag": None},
    }
    assert parse_document(b'{"hyperparameters": {"flag": null}}') == {"hyperparameters": {"flag": None}}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk"])
@pytest.mark.parametrize("text", [TEXT, json.dumps(DOCUMENT, indent="\t", ensure_ascii=False)], ids=["yaml", "json"])
def test_encoding_and_line_ends_change_nothing(text, encoding, newline):
    assert parse_document(text.replace("\n", newline).encode(encoding)) == DOCUMENT


def test_bytes_of_no_known_encoding_are_refused():
    assert refusal(b"command: x\nname: caf\x81\n").startswith("Line 2 is not valid UTF-8")


@pytest.mark.parametrize("text", ["lr: 1\nlr: 2", "env: {lr: 1, lr: 2}", '{"env": {"lr": 1, "lr": 2}}'])
def test_a_repeated_key_is_refused(text):
    assert "lr: This key is given twice" in refusal(text)


def test_aliases_and_merge_keys_work():
    document = parse_document(b"env: &a {A: 1, B: 2}\nhyperparameters: {<<: *a, B: 3}")
    assert document["hyperparameters"] == {"A": "1", "B": "3"}


@pytest.mark.parametrize(("first", "level"), [("[x]", "[{}]"), ("{x: 1}", "{{<<: [{}]}}")])
def test_an_alias_bomb_is_refused(first, level):
    lines = [f"k{n}: &a{n} " + level.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 30)]
    assert "more than 50,000 values" in refusal("\n".join([f"k0: &a0 {first}", *lines]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "must be a mapping"),
        ("- a", "must be a mapping"),
        ("a: &a [*a]", "refers to itself"),
        ("a:\n  " + "- " * 2000, "nested too deeply"),
        ("a: 1\n\tb: 2", "Line 2"),
        ("command: echo a: b", "quote a value"),
        ("a: \x01", "not YAML or JSON"),
        ("[a]: 1", "plain word"),
        ("```yaml\na: 1\n```", "Line 1 is a Markdown fence"),
        ('{\n  // note\n  "a": 1\n}', "Line 2 is not a comment"),
        ("a:\xa01\nb: 2", "Line 1 has a no-break"),
        ("a: 1\nb\uff1a2\nc: 3", "Line 2 has a full-width colon"),
        ("a: 1\nb: !important", "Line 2"),
        ("a: 1\nb: ! grep -q nan log", "Line 2"),
    ],
    ids=lambda text: text[:20],
)
def test_a_malformed_file_says_why(text, expected):
    assert expected in refusal(text)


@pytest.mark.parametrize("secret", ["*hunter2", "!hunter2", "!hunter2!x", "@hunter2", '"hunter2', "hunter2: x"])
def test_a_syntax_error_does_not_quote_a_secret(secret):
    assert "hunter2" not in refusal(f"secret_env:\n  TOKEN: {secret}\n")


TEXTS = st.text() | st.text(" \n\r\t#:-'\"a\x85\ufeff") | st.sampled_from(["null", "~", "no", "007", "<<", "="])


@given(st.dictionaries(TEXTS, TEXTS | st.none(), max_size=4), TEXTS, st.lists(TEXTS, max_size=3))
def test_a_dump_reads_back_the_same(hyperparameters, command, tags):
    document = {"hyperparameters": hyperparameters, "tags": tags, "command": command}
    assert parse_document(dump_document(document).encode()) == document


@pytest.mark.parametrize(
    ("assignments", "expected"),
    [
        (["resources.cpu=2", "resources.gpu=1"], {"resources": {"cpu": "2", "gpu": "1"}}),
        (["hyperparameters.model.sizes=[1, 2]"], {"hyperparameters": {"model.sizes": "[1, 2]"}}),
        (["env.A=b=c", "env.B="], {"env": {"A": "b=c", "B": ""}}),
        (["tags=[a, 007]", "name=a", "name=b"], {"tags": ["a", "007"], "name": "b"}),
        (["datasets.a.path=x", "datasets.a.unpack=false"], {"datasets": {"a": {"path": "x", "unpack": "false"}}}),
    ],
)
def test_overrides(assignments, expected):
    assert parse_overrides(assignments) == expected


@pytest.mark.parametrize("assignment", ["lr", "=1", "secret_env.TOKEN:hunter2"])
def test_an_override_needs_a_key_and_a_value(assignment):
    with pytest.raises(BadInputError, match="KEY=VALUE") as caught:
        parse_overrides([assignment])
    assert "hunter2" not in caught.value.detail


def test_maps_merge_by_key_and_all_else_is_replaced():
    base = {"env": {"A": "1"}, "tags": ["a"], "code": {"git": "x"}}
    overrides = {"env": {"B": "2"}, "tags": ["b"], "code": {"upload": "y"}}
    assert merge(base, overrides) == overrides | {"env": {"A": "1", "B": "2"}}
    assert base["env"] == {"A": "1"}

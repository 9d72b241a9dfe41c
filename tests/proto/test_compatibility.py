"""The API and the events keep what proto/baseline/ promises."""

import copy
import json
import shutil

import pytest

from scripts import baseline, openapi
from scripts.api_breaks import breaks


def test_the_committed_document_is_the_one_that_is_served():
    is_current = openapi.as_text(openapi.build_document()) == openapi.DOCUMENT.read_text()
    assert is_current, "Run `make openapi`, and commit proto/openapi.json."


def test_the_api_breaks_no_client():
    assert baseline.api_breaks() == []


def test_the_events_break_no_subscriber():
    assert baseline.event_breaks() == []


@pytest.mark.parametrize("change", [("string id = 1;", ""), ("string id =", "string key ="), ("string id", "int32 id")])
def test_a_broken_event_is_noticed(tmp_path, change):
    shutil.copytree(baseline.PROTO / "trainshed_proto", tmp_path / "trainshed_proto")
    file = tmp_path / "trainshed_proto/events.proto"
    file.write_text(file.read_text().replace(*change, 1))
    assert baseline.event_breaks(tmp_path)


def test_the_baseline_does_not_move_past_a_break(tmp_path, monkeypatch):
    monkeypatch.setattr(baseline, "BASELINE", shutil.copytree(baseline.BASELINE, tmp_path / "baseline"))
    promised = json.loads((file := tmp_path / "baseline/openapi.json").read_text())
    promised["paths"]["/api/v1/gone"] = promised["paths"]["/api/v1/me"]
    file.write_text(json.dumps(promised))
    with pytest.raises(SystemExit, match="GET /api/v1/gone: it is gone"):
        baseline.advance(accept_breaks=False)
    assert "/api/v1/gone" in file.read_text()


def _body(name):
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}}


def _thing(name):
    fields = {
        "name": {"type": "string", "maxLength": 10},
        "size": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}], "default": 4},
        "state": {"type": "string", "enum": ["on", "off"]},
        "parts": {"type": "array", "items": {"$ref": f"#/components/schemas/{name}"}},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
    }
    return {"type": "object", "properties": fields, "required": ["name"], "additionalProperties": False}


ROUTE = {
    "operationId": "create",
    "security": [{"key": []}],
    "parameters": [{"in": "query", "name": "limit", "schema": {"type": "integer", "maximum": 100}}],
    "requestBody": _body("Sent"),
    "responses": {"201": _body("Got")},
}
DOCUMENT = {"paths": {"/a": {"post": ROUTE}}, "components": {"schemas": {"Sent": _thing("Sent"), "Got": _thing("Got")}}}
GONE = object()


@pytest.mark.parametrize(
    ("place", "value", "told"),
    [
        ("post", GONE, "POST /a: it is gone"),
        ("post.operationId", "make", "operationId changed"),
        ("post.security", [{"other": []}], "other credentials"),
        ("post.security", [{"key": []}, {"other": []}], None),
        ("post.responses.201", GONE, "no longer answers 201"),
        ("post.requestBody.required", True, "body: it is now required"),
        ("post.requestBody.content.application/json", GONE, "application/json is gone"),
        ("post.parameters", [], "query limit: it is gone"),
        ("post.parameters.0.required", True, "query limit: it is now required"),
        ("post.parameters.0.schema.maximum", 50, "maximum changed from 100 to 50"),
        ("post.parameters.0.schema", {"type": "number"}, None),
        ("Sent.properties.state", GONE, "Sent.state: it is gone"),
        ("Sent.properties.new", {"type": "string"}, None),
        ("Sent.required", ["name", "state"], "Sent.state: it is now required"),
        ("Sent.required", [], None),
        ("Sent.properties.name.pattern", "a+", "pattern changed"),
        ("Sent.properties.name.maxLength", 20, None),
        ("Sent.properties.size.anyOf", [{"type": "integer"}], "Sent.size: it no longer takes null"),
        ("Sent.properties.size.default", 5, "default changed from 4 to 5"),
        ("Sent.properties.state.enum", ["on"], "no longer takes off"),
        ("Sent.properties.state.enum", GONE, None),
        ("Sent.properties.labels.additionalProperties", {"type": "integer"}, "labels[]: it no longer takes string"),
        ("Got.properties.state", GONE, "Got.state: it is gone"),
        ("Got.properties.new", {"type": "string"}, None),
        ("Got.required", [], "Got.name: it may now be missing"),
        ("Got.required", ["name", "state"], None),
        ("Got.properties.name", {"anyOf": [{"type": "string", "maxLength": 9}, {"type": "null"}]}, "may now be null"),
        ("Got.properties.parts.items", {"type": "string"}, "Got.parts[]: it may now be string"),
        ("Got.properties.state.enum", ["on", "off", "idle"], "may now be idle"),
        ("Got.properties.state.enum", ["on"], None),
        ("Got.description", "New words", None),
    ],
)
def test_which_changes_break_a_client(place, value, told):
    changed = copy.deepcopy(DOCUMENT)
    *parents, last = place.split(".")
    target = changed["paths"]["/a"] if place.startswith("post") else changed["components"]["schemas"]
    for name in parents:
        target = target[int(name) if isinstance(target, list) else name]
    if value is GONE:
        del target[last]
    else:
        target[last] = value
    assert [told in each for each in breaks(DOCUMENT, changed)] == ([True] if told else [])

"""Loaded by Schemathesis. It keeps generated addresses at home, and aims most requests at things that exist."""

import json
import os
import re
import zlib
from pathlib import Path

import schemathesis

PLAN = json.loads(os.environ["FUZZING_PLAN"])

_HOST, _PORT = "127.0.0.1", PLAN["port"]
# By the name of a field, whatever was generated for it: the product would really try to reach that.
_PINNED = {
    "git": f"http://{_HOST}:{_PORT}/code.git",
    "image": f"{_HOST}:{_PORT}/image:1",
    "(.*_)?(url|endpoint)": f"http://{_HOST}:{_PORT}",
    "(.*_)?address": f"{_HOST}:{_PORT}",
    "(.*_)?host": _HOST,
    "port": _PORT,
}


def _pinned(value):
    if isinstance(value, list):
        return list(map(_pinned, value))
    if not isinstance(value, dict):
        return "tensorboard" if value == "mindinsight" else value  # which would be installed from an index
    value = {"endpoint": ""} | value if "s3" in value else value
    pins = {key: pin for key in value for name, pin in _PINNED.items() if re.fullmatch(name, str(key))}
    return {key: pins[key] if key in pins else _pinned(each) for key, each in value.items()}


def _aimed(value, name=""):
    """Three texts in four give way to one that the field would really hold. The choice depends only on the text."""
    if isinstance(value, dict):
        return {key: _aimed(each, key) for key, each in value.items()}
    if isinstance(value, list):
        return [_aimed(each, name) for each in value]
    if not isinstance(value, str) or (choice := zlib.crc32(ascii(value).encode())) % 4 == 3:
        return value
    return f"n{choice}" if name == "name" else PLAN["real"].get(name, value)


@schemathesis.hook
def before_call(context, case, kwargs):
    for name, value in (case.path_parameters or {}).items():
        if case.method != "DELETE":  # so that what is real stays so
            value = _aimed(value, "model" if name == "name" else name)
        case.path_parameters[name] = "spared" if value in PLAN["spared"] else value
    case.query = _aimed(case.query) if isinstance(case.query, dict) else case.query
    case.body = _pinned(_aimed(case.body))


@schemathesis.hook
def after_call(context, case, response):
    entry = {"route": case.operation.label, "status": response.status_code}
    entry |= {"path": case.path_parameters or {}, "query": case.query or {}}
    entry["body"] = case.body if isinstance(case.body, dict | list) else None
    with Path(PLAN["record"]).open("a") as record:
        print(json.dumps(entry, default=ascii), file=record)


@schemathesis.check
def no_internal_error(context, response, case):
    """A 503 is an honest answer, as when a git host is away."""
    assert response.status_code != 500, response.text

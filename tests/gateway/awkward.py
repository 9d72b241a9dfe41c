"""Requests that were served, each with one value swapped for a kind that databases and encoders choke on."""

import itertools
import json
import re
from urllib.parse import quote

import httpx

_NUMBERS = (-1, 2**31, 2**63, 1e308)
_TEXTS = ("", "a\0b", "\ud800", "²", "é" * 3000, "9" * 30, str(2**31), "nan", "0001-01-01T00:00:00+14:00")


def variants(request, operation):
    """Yields a URL and a body. `request` is as the hooks recorded it, so its addresses are pinned, and they stay so."""
    route, values, body = request["route"].split()[1], request["path"], request["body"]
    for parameter, text in itertools.product(operation.get("parameters", []), _TEXTS):
        name = parameter["name"]
        if parameter["in"] == "path":
            yield _url(route, values | {name: text}, {}), body
        elif parameter["in"] == "query":
            yield _url(route, values, _required(request, operation) | {name: text}), body
    for number, changed in enumerate(_changed(body) if isinstance(body, dict) else ()):
        if isinstance(body.get("name"), str) and changed.get("name") == body["name"]:
            changed["name"] = f"again{number}"  # or it would stop at a conflict
        yield _url(route, values, {}), changed


def breaks_the_server(http, method, url, body):
    content = None if body is None else json.dumps(body)  # httpx would refuse to encode a lone surrogate
    try:
        return (
            http.request(method, url, content=content, headers={"Content-Type": "application/json"}).status_code == 500
        )
    except httpx.TransportError:
        return True


def _required(request, operation):
    required = {each["name"] for each in operation["parameters"] if each.get("required")}
    query = {name: value for name, value in request["query"].items() if name in required}
    return {name: value[0] if isinstance(value, list) and value else value for name, value in query.items()}


def _url(route, values, query):
    path = re.sub(r"{(\w+)}", lambda found: _quoted(values[found[1]]), route).removeprefix("/api/v1")
    return path + "?" + "&".join(f"{name}={_quoted(value)}" for name, value in query.items())


def _quoted(value):
    return quote(str(value), safe="", errors="surrogatepass")


def _changed(value):
    if isinstance(value, dict):
        for key, inner in itertools.islice(value.items(), 40):
            if key != "port":
                yield from (value | {key: each} for each in _changed(inner))
    elif isinstance(value, list):
        yield from ([each] for each in _changed(value[0] if value else ""))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield from _NUMBERS
    elif not isinstance(value, bool) and "127.0.0.1" not in str(value):
        yield from _TEXTS

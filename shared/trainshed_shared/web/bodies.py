"""Request bodies that users wrote, such as job files: YAML or JSON, with every value kept as typed."""

import contextlib
import json
from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import BaseModel

from trainshed_proto.documents import Document, parse_document
from trainshed_proto.limits import KIB
from trainshed_shared.web.long_work import run_for
from trainshed_shared.web.service import SignedCaller

_REFERENCE = "#/components/schemas/{model}"


async def _document(request: Request, caller: SignedCaller) -> Document:
    return await read_document(await request.body(), caller.name)


async def read_document(body: bytes, user: str) -> Document:
    if _is_short_json(body):
        return parse_document(body)
    return await run_for(user, parse_document, body) if body.strip() else {}


def _is_short_json(body: bytes) -> bool:
    """Whether the body is JSON short enough to parse on the event loop. Even short YAML can block it for 100 ms."""
    with contextlib.suppress(ValueError, RecursionError):
        return len(body) < KIB and isinstance(json.loads(body), dict)
    return False


WrittenBody = Annotated[Document, Depends(_document)]


def written_body(model: type[BaseModel] | None) -> dict[str, Any]:
    """The `openapi_extra` of a route that takes a WrittenBody. `lift_definitions` completes it."""
    schema, definitions = {"type": "object"}, {}
    if model:
        own = model.model_json_schema(ref_template=_REFERENCE)
        schema, definitions = {"$ref": _REFERENCE.format(model=model.__name__)}, own.pop("$defs", {})
        definitions[model.__name__] = own
    content = {media: {"schema": schema} for media in ("application/json", "application/yaml")}
    return {"requestBody": {"required": model is not None, "content": content}, "x-schemas": definitions}

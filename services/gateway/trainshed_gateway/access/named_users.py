"""Checks the user names in a request for another service. Only the gateway knows the users, and no service calls it."""

import re
from collections.abc import Iterator

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from trainshed_gateway.access.users import require_users
from trainshed_proto.documents import parse_document
from trainshed_proto.errors import BadInputError, blaming
from trainshed_proto.fields import NAME_PATTERN
from trainshed_shared.database import Database
from trainshed_shared.web.service import API

_FIELDS = {
    "jobs|models|datasets|runs/imports": ["visibility.users"],
    "sweeps": ["job.visibility.users"],
    "queues": ["members", "admins"],
    "storages|git-hosts": ["users"],
}
_LONGEST_LIST = 5000  # the service refuses a longer one


async def check_named_users(request: Request, database: Database) -> None:
    fields = fields_of(request.scope["path"]) if request.method in ("POST", "PUT", "PATCH") else []
    body = await request.body() if fields else b""
    if not re.search(b"users|members|admins", body):
        return
    try:
        document = await run_in_threadpool(parse_document, body)
    except BadInputError:
        return  # the service says what is wrong with it
    async with database.transaction() as session:
        for field in fields:
            with blaming(field):
                await require_users(session, list(names_at(document, field)))


def fields_of(path: str) -> list[str]:
    return next((fields for paths, fields in _FIELDS.items() if re.match(f"{API}/(?:{paths})(?:/|$)", path)), [])


def names_at(document: object, field: str) -> Iterator[str]:
    """Only well-formed ones."""
    for key in field.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    for name in document[:_LONGEST_LIST] if isinstance(document, list) else ():
        if isinstance(name, str) and re.fullmatch(NAME_PATTERN, name):
            yield name

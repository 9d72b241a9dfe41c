"""Reads a request's body as the service that answers it will."""

import contextlib
import json

from trainshed_proto.documents import Document
from trainshed_proto.errors import BadInputError
from trainshed_shared.web.bodies import read_document


async def readings_of(body: bytes) -> list[Document]:
    """A route reads its body as FastAPI does, or as a file that a user wrote. Each takes some that the other refuses.

    With no reading, the service refuses the body or has no use for it.
    """
    readings = []
    with contextlib.suppress(ValueError, RecursionError):
        readings.append(json.loads(body))
    with contextlib.suppress(BadInputError):
        readings.append(await read_document(body))
    return [reading for reading in readings if reading and isinstance(reading, dict)]

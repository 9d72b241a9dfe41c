"""`/join`: passes machines on to the scheduler, which knows their credentials."""

from fastapi import APIRouter, Depends, Request, Response

from trainshed_gateway.access.authentication import admit_stranger
from trainshed_gateway.audit.entries import open_entry
from trainshed_gateway.context import Context
from trainshed_proto.join import CREDENTIAL_HEADER, JOIN_PATH, VERSION_HEADER
from trainshed_shared.identity import Caller

router = APIRouter(prefix=JOIN_PATH, include_in_schema=False, dependencies=[Depends(admit_stranger)])

_HEADERS = {name.lower().encode() for name in (CREDENTIAL_HEADER, VERSION_HEADER, "content-type")}


@router.get("/directions")
@router.put("/stop")
@router.api_route("/node", methods=["GET", "PUT", "DELETE"])
async def forward_machine(request: Request, gateway: Context) -> Response:
    scheduler, path = gateway.services["scheduler"], request.scope["path"]
    headers = [(name, value) for name, value in request.headers.raw if name in _HEADERS]
    outgoing = scheduler.http.build_request(request.method, path, headers=headers, content=await request.body())
    outgoing.headers.update(scheduler.credentials(Caller(""), path))
    answer = await scheduler.send(outgoing)
    if request.method != "GET" and answer.is_success:  # only then, or any stranger could fill the log
        async with gateway.database.transaction() as session:
            await open_entry(session, request, None)
    return Response(answer.content, answer.status_code, media_type=answer.headers.get("content-type"))

"""Streams whose readers have stopped, on a real server."""

import asyncio
import contextlib
import itertools
import socket

import httpx
from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import SecretStr

from trainshed_proto.limits import MIB
from trainshed_shared.identity import Caller, Signer
from trainshed_shared.settings import ListenerSettings
from trainshed_shared.web.listener import listening
from trainshed_shared.web.service import SignedCaller, create_service
from trainshed_shared.web.stream_limits import DOWNLOADS, FOLLOWERS

SIGNER, router = Signer(SecretStr("k" * 32)), APIRouter()


@router.get("/endless")
async def endless(_: SignedCaller):
    return StreamingResponse(itertools.repeat(bytes(MIB)))


@router.get("/whole")
async def whole(_: SignedCaller, size: int):
    return Response(bytes(size))


@router.get("/events")
async def events(_: SignedCaller):
    async def silence():
        yield await asyncio.Future()

    return StreamingResponse(silence(), media_type="text/event-stream")


@contextlib.asynccontextmanager
async def serving(stall_timeout=None):
    """Gives a function that starts a request and leaves its body unread."""
    app = create_service("test", signer=SIGNER, lifespan=None, checks=[], routers=[router])
    app.state.stall_timeout = stall_timeout
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    http = httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", limits=httpx.Limits(), timeout=60, trust_env=False)

    async def get(path, user="ada"):
        headers = {"Authorization": f"Bearer {SIGNER.sign(Caller(user))}"}
        return await http.send(http.build_request("GET", path, headers=headers), stream=True)

    async with listening(app, ListenerSettings(), "127.0.0.1", port), http:
        yield get


async def until_admitted(get, path):
    async with asyncio.timeout(60):
        while (response := await get(path)).status_code == 429:
            await response.aclose()
            await asyncio.sleep(0.1)
    return response


def test_a_user_has_a_bounded_number_of_each_kind_of_stream():
    async def scenario():
        async with serving() as get:
            stalled = [await get(path) for path in ["/endless", f"/whole?size={16 * MIB}"] * (DOWNLOADS.most // 2)]
            stalled += [await get("/events") for _ in range(FOLLOWERS.most)]
            assert {response.status_code for response in stalled} == {200}
            for path, words in [("/endless", b"16 downloads"), ("/events", b"256 followed logs")]:
                refused = await get(path)
                assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
                assert words in await refused.aread()
                assert (await get(path, "bob")).status_code == 200
            assert (await get("/whole?size=1000")).status_code == 200
            await stalled[0].aclose()
            assert await (await until_admitted(get, f"/whole?size={3 * MIB + 1}")).aread() == bytes(3 * MIB + 1)

    asyncio.run(scenario())


def test_a_stream_that_is_not_read_is_closed_and_a_silent_one_is_not():
    async def scenario():
        async with serving(stall_timeout=1) as get:
            silent = asyncio.create_task((await get("/events")).aread())
            stalled = [await until_admitted(get, "/endless") for _ in range(2 * DOWNLOADS.most + 1)]
            assert {response.status_code for response in stalled} == {200}
            assert not silent.done()
            silent.cancel()

    asyncio.run(scenario())

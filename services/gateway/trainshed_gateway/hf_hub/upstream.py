"""Hands a request for any other repository to the upstream hub, which must never get the caller's key.

Clients drop their token when a GET is redirected, so files come straight from there. They keep it when a HEAD is
redirected, and for a listing's next page. So the gateway asks those itself.
"""

from functools import cached_property

import httpx
from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from trainshed_gateway.hf_hub.errors import CODE_HEADER, COMMIT_HEADER, MESSAGE_HEADER, RepoNotFoundError
from trainshed_proto.errors import UnavailableError

_MOST_REDIRECTS = 5


class Upstream:
    def __init__(self, url: str | None) -> None:
        self._url = url and url.rstrip("/")

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(timeout=httpx.Timeout(30, connect=5), max_redirects=_MOST_REDIRECTS)

    @property
    def is_set(self) -> bool:
        return bool(self._url)

    async def hand_over(self, request: Request) -> Response:
        url = self._same_address(request)
        return await self._describe_file(url) if request.method == "HEAD" else RedirectResponse(url)

    async def list_tree(self, request: Request, own_url: str) -> Response:
        answer = await self._send(self._http.build_request("GET", self._same_address(request)), follow_redirects=True)
        if not answer.is_success:
            return _refusal(answer)
        # With that hash a client would ask the gateway for a token to the hub's Xet storage.
        entries = [{key: value for key, value in entry.items() if key != "xetHash"} for entry in answer.json()]
        page = JSONResponse(entries)
        if following := answer.links.get("next"):
            path, query = request.scope["raw_path"].decode(), httpx.URL(following["url"]).query.decode()
            page.headers["Link"] = f'<{own_url}{path}?{query}>; rel="next"'
        return page

    async def _describe_file(self, url: str) -> Response:
        request = self._http.build_request("HEAD", url, headers={"Accept-Encoding": "identity"})
        said = httpx.Headers()
        for _ in range(_MOST_REDIRECTS):
            answer = await self._send(request)
            if answer.is_error:
                return _refusal(answer)
            said.update(answer.headers)
            if "X-Linked-Size" in said or not answer.next_request:  # the next hop would be the file's storage
                facts = {
                    COMMIT_HEADER: said.get(COMMIT_HEADER),
                    "ETag": said.get("X-Linked-ETag", said.get("ETag")),
                    "Content-Length": said.get("X-Linked-Size", answer.headers.get("Content-Length")),
                }
                return Response(headers={name: value for name, value in facts.items() if value})
            request = answer.next_request
        raise UnavailableError(f"The upstream hub, {self._url}, redirects too often.")

    def _same_address(self, request: Request) -> str:
        if not self._url:
            raise RepoNotFoundError("This Trainshed has no upstream hub. Name one of its own models, with no `/`.")
        path, query = request.scope["raw_path"].decode(), request.scope["query_string"].decode()
        return f"{self._url}{path}{query and '?'}{query}"

    async def _send(self, request: httpx.Request, *, follow_redirects: bool = False) -> httpx.Response:
        try:
            return await self._http.send(request, follow_redirects=follow_redirects)
        except httpx.RequestError as error:
            raise UnavailableError(
                f"Trainshed has no such model, and cannot reach its upstream hub, {self._url}."
            ) from error


def _refusal(answer: httpx.Response) -> Response:
    if answer.status_code == httpx.codes.UNAUTHORIZED:  # passed on, it would seem to be about the caller's key
        raise RepoNotFoundError(
            "Trainshed has no such model, and its upstream hub has none that is open to all. "
            "For a private or gated one there, unset HF_ENDPOINT."
        )
    names = (CODE_HEADER, MESSAGE_HEADER, COMMIT_HEADER, "Retry-After")
    return Response(None, answer.status_code, {name: answer.headers[name] for name in names if name in answer.headers})

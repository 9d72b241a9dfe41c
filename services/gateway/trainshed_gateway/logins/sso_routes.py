"""`/login/sso`. It ends at the login page with a one-time link, or with the reason why not."""

import hmac
from datetime import timedelta
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from trainshed_gateway.access.authentication import OPEN
from trainshed_gateway.audit.entries import open_entry
from trainshed_gateway.context import Context, Gateway
from trainshed_gateway.logins.proofs import LOGIN_PAGE, add_link
from trainshed_gateway.logins.sso_users import account_of, user_of
from trainshed_proto.errors import NotFoundError, TrainshedError, UnauthorizedError
from trainshed_shared.database import now
from trainshed_shared.idempotency import RepeatableSecret
from trainshed_shared.seals import seal, unseal
from trainshed_shared.web.service import API

SSO_PATH = f"{API}/login/sso"
router = APIRouter(prefix=SSO_PATH, tags=["access"], default_response_class=RedirectResponse)

_COOKIE = "trainshed_sso"  # the browser holds the flow's state, so any replica can finish it
_PATIENCE = timedelta(minutes=10)


@router.get("", status_code=303, **OPEN)
async def begin_single_sign_on(request: Request, gateway: Context) -> Response:
    """Sends the browser to the provider."""
    settings, callback, expiry = gateway.settings, _callback(request, gateway), now() + _PATIENCE
    from trainshed_gateway.logins import provider  # a gateway without a provider is spared its libraries

    try:
        url, flow = await provider.begin(settings, callback)
    except TrainshedError as error:
        return _to_login_page(error)
    response = RedirectResponse(url, 303)
    sealed = seal(settings.signing_key, _COOKIE, flow, expiry)
    response.set_cookie(
        _COOKIE, sealed, expires=expiry, path=SSO_PATH, secure=settings.is_https(request), httponly=True
    )
    return response


@router.get("/callback", status_code=303, **OPEN)
async def finish_single_sign_on(
    request: Request, gateway: Context, code: str = "", state: str = "", error: str = ""
) -> Response:
    """The provider sends the browser back here."""
    settings, callback = gateway.settings, _callback(request, gateway)
    from trainshed_gateway.logins import provider

    try:
        flow = unseal(settings.signing_key, _COOKIE, request.cookies.get(_COOKIE, ""))
        if flow is None or not hmac.compare_digest(flow["state"].encode(), state.encode()):
            raise UnauthorizedError("This login took too long, or did not begin in this browser. Try again.")
        if error or not code:
            raise UnauthorizedError(f"The provider did not log you in ({error[:100] or 'it gave no code'}).")
        account = account_of(await provider.finish(settings, callback, code, flow), settings)
        async with gateway.database.transaction() as session:
            user = await user_of(session, account, settings)
            await open_entry(session, request, user.name)
            link = await add_link(session, user.name, settings.own_url(request), RepeatableSecret(gateway.vault, None))
    except TrainshedError as refusal:
        return _to_login_page(refusal)
    response = RedirectResponse(link.url, 303)
    response.delete_cookie(_COOKIE, path=SSO_PATH)
    return response


def _callback(request: Request, gateway: Gateway) -> str:
    if not gateway.settings.oidc_issuer:
        raise NotFoundError("This server has no single sign-on.")
    return f"{gateway.settings.own_url(request)}{SSO_PATH}/callback"


def _to_login_page(error: TrainshedError) -> RedirectResponse:
    return RedirectResponse(f"{LOGIN_PAGE}?{urlencode({'error': error.detail})}", 303)

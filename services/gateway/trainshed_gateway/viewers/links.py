"""`/viewers/{viewer_id}/links`"""

from urllib.parse import quote

from fastapi import APIRouter, Request

from trainshed_gateway.access.authentication import KnownCredential
from trainshed_gateway.context import Context
from trainshed_gateway.viewers.passes import Pass
from trainshed_proto.fields import Name
from trainshed_proto.viewers import PAGES, ViewerLink
from trainshed_shared.web.policies import Effect, policy
from trainshed_shared.web.service import API

router = APIRouter(prefix=f"{API}/viewers", tags=["viewers"])


@router.post("/{viewer_id}/links", status_code=201)
@policy(effect=Effect.READS)
async def create_viewer_link(
    viewer_id: Name, request: Request, gateway: Context, credential: KnownCredential
) -> ViewerLink:
    """An address on the viewer origin that lets a browser into this viewer. It can be opened for five minutes."""
    await gateway.services["viz"].call(credential.caller, "GET", f"{API}/viewers/{quote(viewer_id)}")
    ticket, expiry = gateway.passes.issue(Pass.LINK, viewer_id, credential.id)
    # By the name under which the caller knows this machine, unless a proxy stands in front of it.
    origin = gateway.settings.viewer_url or str(request.base_url.replace(port=gateway.settings.viewer_port))
    return ViewerLink(url=f"{origin.rstrip('/')}{PAGES}/{viewer_id}/?ticket={ticket}", expires_at=expiry)

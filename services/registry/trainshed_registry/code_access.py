"""Seeing a job does not open code that came from a hidden model, or by a token that is not shared with the caller."""

from fastapi import APIRouter

from trainshed_proto.code_access import CODE_ACCESS_PATH, CodeAccess, CodeOrigins
from trainshed_registry.context import Context
from trainshed_registry.git.tokens import is_token_withheld, users_of_tokens
from trainshed_registry.tables import ModelRow
from trainshed_registry.visibility import hidden_among
from trainshed_shared.web.service import InternalCaller

router = APIRouter(include_in_schema=False)


@router.post(CODE_ACCESS_PATH)
async def judge_code_access(origins: CodeOrigins, registry: Context, caller: InternalCaller) -> CodeAccess:
    async with registry.database.transaction() as session:
        hidden = await hidden_among(session, caller, ModelRow, origins.models)
        withheld = [url for url in origins.repositories if await is_token_withheld(session, caller, url)]
        users = await users_of_tokens(session, origins.git_hosts)
    has_tokens = caller.admin or users is None or caller.name in users
    return CodeAccess(granted=has_tokens and not hidden and not withheld)

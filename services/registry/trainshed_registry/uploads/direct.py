"""Chunks that go from the client straight to the store, which checks them."""

import asyncio
import uuid
from collections.abc import Sequence

from trainshed_proto.errors import ConflictError
from trainshed_proto.files import DirectUpload, PieceReceipt, PieceToSend
from trainshed_registry.context import Registry
from trainshed_registry.janitor import dropping_unfinished_uploads_if_full
from trainshed_registry.uploads import chunks
from trainshed_shared.artifacts.manifest import Chunk, Location


async def permit(registry: Registry, owner: str, wanted: Sequence[PieceToSend]) -> list[DirectUpload]:
    if not (direct := registry.store.direct) or not await asyncio.to_thread(registry.store.checks_direct_uploads):
        raise ConflictError("This store takes no direct uploads. Use /uploads/pieces.", code="no_direct_transfers")
    known = await chunks.known_among(registry, owner, [chunk.checksum for chunk in wanted])
    sizes = {chunk.checksum: chunk.size for chunk in wanted if chunk.checksum not in known}
    async with dropping_unfinished_uploads_if_full(registry):
        await asyncio.to_thread(registry.store.require_room, sum(sizes.values()), claim=True)
    receipt = uuid.uuid4().hex
    folder = _folder_of(registry, owner, receipt)
    keys = [f"{folder}/{checksum}" for checksum in sizes]
    await chunks.expect_packs(registry, keys)
    forms = [direct.upload_form(key, *chunk) for key, chunk in zip(keys, sizes.items(), strict=True)]
    return [
        DirectUpload(checksum=checksum, receipt=receipt, url=direct.upload_url, fields=form)
        for checksum, form in zip(sizes, forms, strict=True)
    ]


async def confirm(registry: Registry, owner: str, receipts: Sequence[PieceReceipt]) -> None:
    folders = {each.receipt: _folder_of(registry, owner, each.receipt) for each in receipts}
    arrived: dict[str, int] = {}
    for folder in folders.values():
        arrived |= await asyncio.to_thread(registry.store.sizes, folder)

    def find(sent: PieceReceipt) -> Chunk:
        if (key := f"{folders[sent.receipt]}/{sent.checksum}") not in arrived:
            raise ConflictError(f"The piece {sent.checksum} has not arrived. Send it first.", code=chunks.MISSING)
        return Chunk(sent.checksum, Location(key, 0, arrived[key]))

    await chunks.remember(registry, owner, map(find, receipts))


def _folder_of(registry: Registry, owner: str, receipt: str) -> str:
    """The prefix for a direct upload. Only this user's signed form can write there, under the checksum as the name."""
    return chunks.PACKS + registry.vault.fingerprint(f"pieces {owner} {receipt}")

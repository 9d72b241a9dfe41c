"""Resolves a job's inputs for the scheduler, and keeps them for as long as the job exists."""

import asyncio
import contextlib
from typing import Any

from fastapi import APIRouter
from sqlalchemy import delete
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.credentials import withheld_files_notice
from trainshed_proto.errors import BadInputError, NotFoundError, blaming
from trainshed_proto.files import StoredTree, TreePart
from trainshed_proto.git import GitSource
from trainshed_proto.launch import IMAGE_CREDENTIAL
from trainshed_proto.limits import CODE_BYTES, CODE_FILES
from trainshed_proto.paths import is_within
from trainshed_proto.pins import Pinned, PinRequest
from trainshed_proto.sources import JobWeights, ModelWeights, UploadSource, split_reference
from trainshed_proto.spec import JobSpec
from trainshed_proto.storages import StorageSource
from trainshed_proto.validation import validate
from trainshed_registry import janitor
from trainshed_registry.audiences import limited_audiences
from trainshed_registry.context import Context, Registry
from trainshed_registry.datasets import queries as datasets
from trainshed_registry.environments.pinning import pin_environment
from trainshed_registry.git.fetching import fetch_code
from trainshed_registry.git.tokens import Tokens, is_token_withheld, users_of_tokens
from trainshed_registry.input_names import note_names
from trainshed_registry.models import queries as models
from trainshed_registry.models.filling import fill_in
from trainshed_registry.storages.pinning import pin_storages
from trainshed_registry.tables import ModelRow, PinRow, UploadRow
from trainshed_registry.uploads.queries import check_code_size, named_upload, pinned_upload, stored_tree
from trainshed_registry.uploads.withholding import upload_without_credentials
from trainshed_registry.visibility import hidden_among
from trainshed_shared.database import Database, notify
from trainshed_shared.identity import Caller
from trainshed_shared.trees.credentials import without_credentials
from trainshed_shared.trees.selecting import select_parts
from trainshed_shared.web.service import InternalCaller

router = APIRouter(prefix="/internal", include_in_schema=False)


@router.put("/pins/{job_id}")
async def pin(job_id: str, request: PinRequest, registry: Context, caller: InternalCaller) -> Pinned:
    """If it fails, the scheduler unpins."""
    return await _Pinner(registry, caller, job_id, request).pin()


@router.delete("/pins/{job_id}", status_code=204)
async def unpin(job_id: str, registry: Context, _: InternalCaller) -> None:
    await release(registry.database, {"id": job_id})


@router.post("/storage-access")
async def renew_storage_access(pinned: Pinned, registry: Context, caller: InternalCaller) -> Pinned:
    """For a job that resumes: may the caller use its storages, and with which keys?"""
    await pin_storages(registry, caller, pinned)
    return pinned


async def release(database: Database, job: dict[str, Any]) -> None:
    async with database.transaction() as session:
        await session.execute(delete(PinRow).filter_by(job_id=job["id"]))
        notify(session, janitor.CHANNEL)


class _Pinner:
    def __init__(self, registry: Registry, caller: Caller, job_id: str, request: PinRequest) -> None:
        self._registry, self._caller, self._job_id, self._request = registry, caller, job_id, request
        self._pinned = Pinned(spec=validate(JobSpec, request.document))
        self._foreign: dict[str, UploadRow] = {}  # the inputs that somebody else uploaded, by manifest

    async def pin(self) -> Pinned:
        """What is quick and likely to be wrong comes first, and what needs other servers last."""
        pinned = self._pinned
        async with self._registry.database.transaction() as session:
            if pinned.spec.model:
                await self._model(session, pinned.spec.model)
            await self._datasets(session)
            pinned.inputs.pretrained = [await self._weights(session, source) for source in pinned.spec.pretrained]
        await self._withhold_credentials_from_weights()
        with blaming("pretrained"):
            await asyncio.to_thread(select_parts, self._registry.store, pinned.inputs.pretrained)
        await pin_storages(self._registry, self._caller, pinned)
        if (source := pinned.spec.environment) and not self._request.skip_environment:
            found = await pin_environment(self._registry, source, pinned.spec.resources)
            pinned.spec.environment, pinned.inputs.environment = found.source, found.resolved
            pinned.credentials |= {IMAGE_CREDENTIAL: found.credential} if found.credential else {}
        if pinned.spec.code and not pinned.inputs.code:
            await self._code()
        await self._withhold_credentials()
        if pinned.spec.layout != "native":
            await asyncio.to_thread(note_names, self._registry.store, pinned.inputs)
        async with self._registry.database.transaction() as session:
            code_of_model = self._request.code_of_model if self._request.same_code else None
            pinned.audiences = await limited_audiences(session, pinned, code_of_model)
        return pinned

    async def _model(self, session: AsyncSession, reference: str) -> None:
        """A clone takes the version as it was. An evaluation takes it as it is, unless it has been deleted."""
        pinned, row = self._pinned, None
        version = None if await self._is_hidden(session, reference) else self._request.known_model
        if not (version and self._request.is_clone):
            with blaming("model"), contextlib.suppress(NotFoundError) if version else contextlib.nullcontext():
                found = await models.find_version(session, self._caller, *split_reference(reference))
                version, row = models.show_version(found), found.version
        assert version is not None
        pinned.spec, pinned.inputs.model = fill_in(pinned.spec, version), version
        if row and row.code and pinned.spec.code == UploadSource(upload=row.code.id):
            pinned.inputs.code = await self._keep(session, row.code)

    async def _datasets(self, session: AsyncSession) -> None:
        sources = self._pinned.spec.datasets
        for channel, source in sources.items():
            if isinstance(source, StorageSource):
                continue
            if isinstance(source, str):
                name, _, number = source.partition("@")
                with blaming(f"datasets.{channel}"):
                    version = await datasets.find_version(session, self._caller, name, int(number) if number else None)
                sources[channel], upload = f"{name}@{version.version}", version.upload
            else:
                upload = await self._upload(session, f"datasets.{channel}", source)
            self._pinned.inputs.datasets[channel] = await self._keep(session, upload)

    async def _weights(self, session: AsyncSession, source: JobWeights | ModelWeights) -> TreePart:
        if isinstance(source, JobWeights):
            return TreePart(tree=self._request.job_outputs[source.job], path=source.path)
        derived_from, digest = self._request.derived_from, self._request.known_weights.get(source.model)
        digest = None if await self._is_hidden(session, source.model) else digest
        if derived_from and digest and (upload := await pinned_upload(session, derived_from, digest)):
            return TreePart(tree=await self._keep(session, upload), path=source.path)
        with blaming("pretrained"):
            version = (await models.find_version(session, self._caller, *split_reference(source.model))).version
        if version.weights is None:
            raise BadInputError.at("pretrained", f"{version.reference} has no weights.")
        source.model = version.reference
        return TreePart(tree=await self._keep(session, version.weights), path=source.path)

    async def _code(self) -> None:
        pinned, request, source = self._pinned, self._request, self._pinned.spec.code
        if request.derived_from and request.same_code:  # which spares a git host that may have lost the commit
            async with self._registry.database.transaction() as session:
                if request.code_of_model and await self._is_hidden(session, request.code_of_model):
                    raise BadInputError.at("code", "That job's code is a model's that you cannot see. Give your own.")
                upload = await pinned_upload(session, request.derived_from, request.same_code)
                if upload and (upload.owner == self._caller.name or await self._may_use_tokens(session)):
                    pinned.inputs.code, pinned.inputs.git_hosts = await self._keep(session, upload), request.git_hosts
                    return
        if isinstance(source, GitSource):
            tokens = Tokens(self._registry, self._caller)
            pinned.spec.code, upload_id = await fetch_code(
                self._registry, self._caller, source, tokens, pinned.inputs.notices
            )
            source, pinned.inputs.git_hosts = UploadSource(upload=upload_id), sorted(tokens.used)
        async with self._registry.database.transaction() as session:
            pinned.inputs.code = await self._keep(session, check_code_size(await self._upload(session, "code", source)))

    async def _may_use_tokens(self, session: AsyncSession) -> bool:
        """Those that fetched the earlier job's code. If not, it is fetched anew, which works if it is public."""
        caller, source = self._caller, self._pinned.spec.code
        if isinstance(source, GitSource) and await is_token_withheld(session, caller, source.git):
            return False
        users = await users_of_tokens(session, self._request.git_hosts)
        return caller.admin or users is None or caller.name in users

    async def _withhold_credentials_from_weights(self) -> None:
        inputs = self._pinned.inputs
        for place, (source, part) in enumerate(zip(self._pinned.spec.pretrained, inputs.pretrained, strict=True)):
            is_foreign_job = isinstance(source, JobWeights) and source.job in self._request.foreign_jobs
            if is_foreign_job or part.tree.manifest in self._foreign:
                part = inputs.pretrained[place] = await asyncio.to_thread(
                    without_credentials, self._registry.store, part
                )
                missed = [path for path in part.withheld if is_within(path, part.path)]
                inputs.notices += withheld_files_notice(missed, "the pretrained weights")

    async def _withhold_credentials(self) -> None:
        """Puts copies without credential files in the place of the code and data that others uploaded."""
        inputs = self._pinned.inputs
        if inputs.code:
            inputs.code = await self._without_credentials("code", "the code", inputs.code)
        for channel, tree in inputs.datasets.items():
            source = f"the dataset of channel `{channel}`"
            if not (rest := await self._without_credentials(f"datasets.{channel}", source, tree)):
                raise BadInputError.at(f"datasets.{channel}", "It holds only somebody else's credential files.")
            inputs.datasets[channel] = rest

    async def _without_credentials(self, field: str, source: str, tree: StoredTree) -> StoredTree | None:
        if not (upload := self._foreign.get(tree.manifest)):
            return tree
        # A clone could name the original's code as a dataset. Larger archives are data, and too slow to open here.
        fits_code = upload.unpacked_files <= CODE_FILES and upload.unpacked_size <= CODE_BYTES
        opens_archive = field == "code" or (upload.id in self._request.own_uploads and fits_code)
        with blaming(field):
            copy, withheld = await upload_without_credentials(self._registry, upload, opens_archive=opens_archive)
        if not withheld:
            return tree
        self._pinned.inputs.notices += withheld_files_notice(withheld, source)
        async with self._registry.database.transaction() as session:
            return await self._keep(session, copy) if copy else None

    async def _upload(self, session: AsyncSession, field: str, source: object) -> UploadRow:
        is_shared = isinstance(source, UploadSource) and source.upload in self._request.own_uploads
        job = self._request.derived_from if is_shared else None
        return await named_upload(session, self._caller, field, source, shared_by_job=job)

    async def _is_hidden(self, session: AsyncSession, model: str) -> bool:
        """Seeing a job lets one reuse its inputs, but not those that are hidden themselves."""
        return bool(await hidden_among(session, self._caller, ModelRow, [model]))

    async def _keep(self, session: AsyncSession, upload: UploadRow) -> StoredTree:
        await session.execute(insert(PinRow).values(job_id=self._job_id, upload=upload.id).on_conflict_do_nothing())
        if upload.owner != self._caller.name:
            self._foreign[upload.manifest] = upload
        return stored_tree(upload)

"""Finding an upload, and showing it."""

from sqlalchemy import exists, or_, select
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto import limits
from trainshed_proto.errors import BadInputError, blaming
from trainshed_proto.files import Artifact, Upload
from trainshed_proto.sources import UploadSource
from trainshed_proto.units import format_size
from trainshed_registry.tables import PinRow, UploadRow
from trainshed_shared.identity import Caller


async def find_upload(
    session: AsyncSession, caller: Caller, upload_id: str, *, shared_by_job: str | None = None
) -> UploadRow | None:
    """An upload is its sender's alone, except through a job that uses it. It is held against the janitor."""
    shared = exists().where(PinRow.job_id == shared_by_job, PinRow.upload == UploadRow.id)
    query = select(UploadRow).where(UploadRow.id == upload_id, or_(UploadRow.owner == caller.name, shared))
    return await session.scalar(query.with_for_update(read=True, key_share=True))


async def named_upload(
    session: AsyncSession, caller: Caller, field: str, source: object, *, shared_by_job: str | None = None
) -> UploadRow:
    """The upload that a field of a job file or a model file names."""
    if not isinstance(source, UploadSource):
        mend = "Send the files to /api/v1/uploads and write {upload: ID}."
        raise BadInputError.at(field, f"The server cannot read your local path. {mend}")
    if upload := await find_upload(session, caller, source.upload, shared_by_job=shared_by_job):
        return upload
    raise BadInputError.at(field, no_such_upload(source.upload))


async def pinned_upload(session: AsyncSession, job_id: str, digest: str) -> UploadRow | None:
    query = select(UploadRow).join(PinRow).where(PinRow.job_id == job_id, UploadRow.digest == digest)
    return await session.scalar(query.limit(1))


def check_code_limits(files: int, size: int) -> None:
    if files > limits.CODE_FILES or size > limits.CODE_BYTES:
        limit = f"{limits.CODE_FILES:,} files and {format_size(limits.CODE_BYTES)}"
        raise BadInputError(f"Code is at most {limit}. Give the data as a dataset.")


def check_code_size(upload: UploadRow) -> UploadRow:
    with blaming("code"):
        check_code_limits(upload.unpacked_files, upload.unpacked_size)
    return upload


def no_such_upload(upload_id: str) -> str:
    return f"You have no upload `{upload_id}`. One that nothing uses is kept for a day; send the files again."


def show_upload(row: UploadRow) -> Upload:
    return Upload.model_validate(row, from_attributes=True)


def artifact_of(row: UploadRow) -> Artifact:
    return Artifact.model_validate(row, from_attributes=True)

"""Opens a job file of either kind, for submitting it or for running it here."""

import contextlib
import logging
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from trainshed._job_file import Conversion, WrittenFile
from trainshed._transport import Transport
from trainshed._volcengine.spelling import is_task
from trainshed_proto.errors import BadInputError, FieldError
from trainshed_proto.spec import JOB_KEYS

if TYPE_CHECKING:
    from trainshed._site import Site

log = logging.getLogger("trainshed")

_ORIGINS = {name: key.volcengine for name, key in JOB_KEYS.items() if key.volcengine}
_SMALLER = "Add `--set resources.cpu=N`, or have an administrator run `trainshed mapping add flavor FLAVOR TARGET`."
_OTHER_IMAGE = "Add `--set environment=NAME`, or have an administrator run `trainshed mapping add image IMAGE TARGET`."


async def convert_with_server(transport: Transport, written: WrittenFile) -> Conversion:
    if not is_task(written.document):
        return checked_conversion(written)
    from trainshed._site import Site

    return checked_conversion(written, await Site.fetch(transport))


def checked_conversion(written: WrittenFile, site: "Site | None" = None) -> Conversion:
    """Convert a Volcengine job file and validate the result. A native file is only validated."""
    conversion = Conversion(written.document)
    if is_task(written.document):
        from trainshed._site import Site
        from trainshed._volcengine.conversion import convert

        conversion = convert(written, site or Site())
    with _naming_origins(written):
        replace(written, document=conversion.job).job()
    return conversion


@contextlib.asynccontextmanager
async def opened_job(transport: Transport, written: WrittenFile) -> AsyncIterator[WrittenFile]:
    """The native file, checked so that a typo is found before the upload."""
    conversion = await convert_with_server(transport, written)
    if conversion.unmapped:
        raise BadInputError.of(conversion.unmapped, code="unmapped")
    with _naming_origins(written):
        yield _announced(written, conversion)


def job_for_local_run(written: WrittenFile) -> WrittenFile:
    """Convert a Volcengine job file for `trainshed run`, which has no queue and gives the job this whole machine."""
    if not is_task(written.document):
        return written
    conversion = checked_conversion(written)
    job = conversion.job
    job.pop("queue", None)
    if any(error.field.startswith("Image") for error in conversion.unmapped):
        del job["environment"]
        conversion.notices.append("The job gets this machine's Python in place of its image.")
    if "mounts" in job:
        raise BadInputError.at("Storages", "A local run has no storages. To do without them, add `--set mounts=`.")
    for holder in [] if "resources" in written.document else job.get("roles", {}).values() or [job]:
        holder["resources"] = {"gpu": holder.get("resources", {}).get("gpu", 0)}
    return _announced(written, conversion)


def _announced(written: WrittenFile, conversion: Conversion) -> WrittenFile:
    for remark in conversion.remarks:
        log.warning("%s", remark)
    return replace(written, document=conversion.job, holds_secrets=conversion.holds_secrets)


@contextlib.contextmanager
def _naming_origins(written: WrittenFile) -> Iterator[None]:
    """An error about a native key also names the key that the user wrote."""
    try:
        yield
    except BadInputError as error:
        if not error.errors or not is_task(written.document):
            raise
        errors = []
        for each in error.errors:
            key = each.field.partition(".")[0]
            advice = _SMALLER if error.code == "never_fits" else _OTHER_IMAGE if key == "environment" else ""
            origin = f"It comes from {_ORIGINS[key]}. {advice}" if key in _ORIGINS.keys() - written.document else ""
            errors.append(FieldError(field=each.field, message=f"{each.message} {origin}".rstrip()))
        raise BadInputError.of(errors, code=error.code) from None

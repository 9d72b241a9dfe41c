"""Filling in a job's resources from the flavors that it names."""

from collections.abc import Collection

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.documents import Document, merge
from trainshed_proto.errors import BadInputError, NotFoundError, did_you_mean
from trainshed_proto.resources import Resources
from trainshed_proto.spec import JobSpec, RoleSpec
from trainshed_scheduler.state.tables import FlavorRow

_NAMED_IN_A_HINT = 20


async def look_up(session: AsyncSession, name: str) -> FlavorRow | None:
    """In any case, since other platforms' files spell one instance type in several."""
    return await session.scalar(select(FlavorRow).where(func.lower(FlavorRow.name) == func.lower(name)).limit(1))


async def find_flavor(session: AsyncSession, name: str) -> FlavorRow:
    if row := await look_up(session, name):
        return row
    names = list(await session.scalars(select(FlavorRow.name).order_by(FlavorRow.name).limit(2000)))
    others = f" There are: {', '.join(names[:_NAMED_IN_A_HINT])}." if names else ""
    mend = f" An administrator can define it: `trainshed flavor set {name} cpu=4 memory=16Gi`."
    raise NotFoundError(f"There is no flavor `{name}`.{did_you_mean(name, names) or others + mend}")


async def resolve_flavors(session: AsyncSession, spec: JobSpec, *, is_derived: bool) -> None:
    """Changes the spec. What a clone or a resume inherits is left as it is, so a job outlives its flavor."""
    places: dict[str, JobSpec | RoleSpec] = {"resources": spec}
    places |= {f"roles.{name}.resources": role for name, role in spec.roles.items()}
    for field, owner in places.items():
        if (written := owner.resources) and (written.awaits_its_flavor if is_derived else written.flavor):
            owner.resources = await _resolved(session, written, written.model_fields_set, field)


async def resolve_models_flavor(session: AsyncSession, spec: JobSpec, written: Resources) -> None:
    """For a flavor that came from the model's defaults, in a spec that no longer tells what was left out."""
    if spec.resources.flavor and not written.flavor:
        given = spec.resources.model_dump(exclude_defaults=True).keys() | written.model_fields_set
        spec.resources = await _resolved(session, spec.resources, given, "resources")


def overridden(job_file: Document, overrides: Document) -> Document:
    """A flavor among the overrides replaces the earlier resources, which would else win as if written beside it."""
    resources = overrides.get("resources")
    if isinstance(resources, dict) and resources.get("flavor"):
        job_file = job_file | {"resources": {}}
    return merge(job_file, overrides)


async def _resolved(session: AsyncSession, written: Resources, given: Collection[str], field: str) -> Resources:
    try:
        flavor = await find_flavor(session, written.flavor or "")
    except NotFoundError as error:
        raise BadInputError.at(f"{field}.flavor", str(error), code="unknown_flavor") from None
    own = written.model_dump(include=set(given))
    values = {"gpu": 0, "npu": 0, "labels": {}} | merge(flavor.resources, own) | {"flavor": flavor.name}
    for device, other in (("gpu", "npu"), ("npu", "gpu")):
        if own.get(other):
            values[device] = 0
        if not values[device] and f"{device}_type" not in own:
            values.pop(f"{device}_type", None)
    return Resources.model_validate(values)

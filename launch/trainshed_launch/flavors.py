"""Fills in a job's resources from the flavors that it names."""

from collections.abc import Collection, Mapping, Sequence

from trainshed_proto.documents import Document, merge
from trainshed_proto.errors import BadInputError, did_you_mean
from trainshed_proto.resources import Resources
from trainshed_proto.spec import JobSpec, RoleSpec

Flavors = Mapping[str, Document]  # the resources of each, by its name

_NAMED_IN_A_HINT = 20


def with_flavors(spec: JobSpec, flavors: Flavors, *, is_derived: bool) -> JobSpec:
    """Fill in the resources that name a flavor.

    Those that a clone or a resume inherits are filled in already and stay, so a job outlives its flavor.
    """
    spec = spec.model_copy(deep=True)
    places: dict[str, JobSpec | RoleSpec] = {"resources": spec}
    places |= {f"roles.{name}.resources": role for name, role in spec.roles.items()}
    for field, owner in places.items():
        if (written := owner.resources) and (written.awaits_its_flavor if is_derived else written.flavor):
            owner.resources = _filled_in(written, written.model_fields_set, flavors, field)
    return spec


def with_models_flavor(spec: JobSpec, written: Resources, flavors: Flavors) -> JobSpec:
    """Fill in a flavor that came from the model's defaults. `written` is what the job itself asked for."""
    if written.flavor or not spec.resources.flavor:
        return spec
    given = spec.resources.model_dump(exclude_defaults=True).keys() | written.model_fields_set
    return spec.model_copy(update={"resources": _filled_in(spec.resources, given, flavors, "resources")})


def overridden(job_file: Document, overrides: Document) -> Document:
    """Apply overrides to a job file. A new flavor drops the earlier resources, which would otherwise win over it."""
    resources = overrides.get("resources")
    if isinstance(resources, dict) and resources.get("flavor"):
        job_file = job_file | {"resources": {}}
    return merge(job_file, overrides)


def no_such_flavor(name: str, names: Sequence[str]) -> str:
    others = f" There are: {', '.join(names[:_NAMED_IN_A_HINT])}." if names else ""
    mend = f" An administrator can define it: `trainshed flavor set {name} cpu=4 memory=16Gi`."
    return f"There is no flavor `{name}`.{did_you_mean(name, names) or others + mend}"


def _filled_in(written: Resources, given: Collection[str], flavors: Flavors, field: str) -> Resources:
    """The keys in `given` win over the flavor's."""
    name = _name_among(flavors, written.flavor or "", field)
    own = written.model_dump(include=set(given))
    values = {"gpu": 0, "npu": 0, "labels": {}} | merge(flavors[name], own) | {"flavor": name}
    for device, other in (("gpu", "npu"), ("npu", "gpu")):
        if own.get(other):
            values[device] = 0
        if not values[device] and f"{device}_type" not in own:
            values.pop(f"{device}_type", None)
    return Resources.model_validate(values)


def _name_among(flavors: Flavors, written: str, field: str) -> str:
    """Case does not matter, since other platforms' files spell one instance type in several ways."""
    for name in (written, *flavors):
        if name in flavors and name.lower() == written.lower():
            return name
    raise BadInputError.at(f"{field}.flavor", no_such_flavor(written, list(flavors)), code="unknown_flavor")

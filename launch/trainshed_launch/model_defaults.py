"""Fills a job in from a model version, and checks it against the version's configuration."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainshed_launch.roles import roles_of
from trainshed_proto.configurations import Configuration
from trainshed_proto.documents import Document, merge
from trainshed_proto.errors import BadInputError, FieldError, did_you_mean
from trainshed_proto.models import ModelVersion
from trainshed_proto.sources import ModelWeights
from trainshed_proto.spec import JobSpec, keys_where
from trainshed_proto.validation import validate


def with_model_defaults(written: JobSpec, version: ModelVersion) -> JobSpec:
    configuration = _configuration_for(written, version)
    defaults = _of_version(version) | (_of_configuration(configuration, written) if configuration else {})
    if version.arch:
        defaults["resources"] = defaults.get("resources", {}) | {"arch": version.arch}
    document = merge(defaults, written.as_written()) | {"model": version.reference}
    spec = validate(JobSpec, document)
    if configuration and (errors := list(_Check(spec, configuration, version.reference).objections())):
        raise BadInputError.of(errors)
    return spec


def check_model_permits(spec: JobSpec, version: ModelVersion | None) -> None:
    """The model's minimum holds for the workers. A parameter server or a scheduler may have less."""
    stored = version and (version.evaluation if spec.kind == "evaluation" else version.training)
    if not stored or (spec.kind == "evaluation" and spec.command != stored["command"]):
        return
    rules = Configuration.model_validate(stored).resources
    for role in roles_of(spec):
        trains = role.name == "worker" or role.field == "resources"
        for name, objection in rules.objections(role.resources, may_have_less=not trains).items():
            raise BadInputError.at(f"{role.field}.{name}", objection)


def _configuration_for(written: JobSpec, version: ModelVersion) -> Configuration | None:
    kind = "evaluation" if written.kind == "evaluation" else "training"
    stored = getattr(version, kind)
    roles_have_commands = written.roles and all(role.command for role in written.roles.values())
    if stored is None and not written.command and not roles_have_commands:
        raise BadInputError.at("command", f"{version.reference} has no {kind} configuration. Give a command.")
    # An evaluation by another command is another program, which would not know the configuration's arguments.
    if stored is None or (kind == "evaluation" and written.command not in ("", stored["command"])):
        return None
    return Configuration.model_validate(stored)


def _of_version(version: ModelVersion) -> Document:
    return {
        "code": {"upload": version.code.id} if version.code else None,
        "environment": version.environment,
        "pretrained": [{"model": version.reference}] if version.weights else [],
    }


def _of_configuration(configuration: Configuration, written: JobSpec) -> Document:
    defaults = configuration.model_dump(include=set(keys_where(lambda key: key.from_model)))
    if written.kind != "evaluation" and not configuration.incremental:
        defaults["arguments"]["pretrained"] = None
    # A configuration holds rules for hyperparameters and resources, so their defaults are taken from those rules.
    declared = configuration.hyperparameters
    return defaults | {
        "hyperparameters": {name: each.default for name, each in declared.items() if each.default is not None},
        "resources": configuration.resources.starting_point,
    }


@dataclass(frozen=True)
class _Check:
    spec: JobSpec
    configuration: Configuration
    model: str

    def objections(self) -> Iterator[FieldError]:
        for check in (self._hyperparameters, self._datasets, self._resources, self._weights):
            yield from (FieldError(field=field, message=message) for field, message in check())

    def _hyperparameters(self) -> Iterator[tuple[str, str]]:
        declared, given = self.configuration.hyperparameters, self.spec.hyperparameters
        for name, value in given.items() if declared else ():  # a model that declares none takes any
            try:
                if name not in declared:
                    hint = did_you_mean(name, declared) or f" It has: {', '.join(declared)}."
                    raise ValueError(f"{self.model} has no such hyperparameter.{hint}")
                declared[name].check(value)
            except ValueError as error:
                yield f"hyperparameters.{name}", str(error)
        for name, each in declared.items():
            if each.required and name not in given:
                yield f"hyperparameters.{name}", f"{self.model} needs a value for this. {each.help}".strip()

    def _datasets(self) -> Iterator[tuple[str, str]]:
        for channel, need in self.configuration.datasets.items():
            if need.required and channel not in self.spec.datasets:
                mend = f"Add `datasets: {{{channel}: NAME}}`."
                yield f"datasets.{channel}", f"{self.model} needs this channel. {mend} {need.help}".strip()

    def _resources(self) -> Iterator[tuple[str, str]]:
        for name, objection in self.configuration.resources.objections(self.spec.resources).items():
            yield f"resources.{name}", objection

    def _weights(self) -> Iterator[tuple[str, str]]:
        given = self.spec.pretrained
        if self.spec.kind == "evaluation":
            if not given:
                yield "pretrained", f"{self.model} has no weights. Evaluate a job that trained it."
        elif not self.configuration.incremental and given not in ([], [ModelWeights(model=self.model)]):
            yield "pretrained", f"{self.model} cannot start from weights: its training lacks `incremental: true`."

"""Checks an environment that a job spells out. It needs no server, so a local run uses it too."""

from trainshed_proto.conda_file import CondaFile
from trainshed_proto.environments import (
    CondaSource,
    DefinitionFile,
    ImageSource,
    RequirementsSource,
    ResolvedEnvironment,
)
from trainshed_proto.errors import BadInputError
from trainshed_proto.inputs import Credential


def resolve_source(
    source: ImageSource | CondaSource | RequirementsSource,
) -> tuple[ResolvedEnvironment, Credential | None]:
    """An image is not pinned yet."""
    if isinstance(source, ImageSource):
        return ResolvedEnvironment(image=source.image), _credential(source)
    if isinstance(source, RequirementsSource):
        return ResolvedEnvironment(requirements=_text("environment.requirements", source.requirements)), None
    text = _text("environment.conda", source.conda)
    CondaFile.parse(text, "environment.conda")
    return ResolvedEnvironment(conda=text), None


def _credential(source: ImageSource) -> Credential | None:
    if source.password is None:  # a stored job file keeps only the username, and the image may be public
        return None
    if not source.username:
        raise BadInputError.at("environment.username", "A password needs a username. Add it.")
    return Credential(username=source.username, password=source.password)


def _text(field: str, file: DefinitionFile) -> str:
    if isinstance(file, str):
        raise BadInputError.at(field, "The server cannot read your local file. Write {content: TEXT}.")
    return file.content

"""The services' schemas, as the commands that manage a stack see them."""

from importlib import import_module
from importlib.resources import files
from pathlib import Path

from sqlalchemy import MetaData


def migrations_of(schema: str) -> Path:
    return Path(str(files(f"trainshed_{schema}"))) / "migrations"


def metadata_of(schema: str) -> MetaData:
    """The tables as the service's code declares them."""
    package = "trainshed_scheduler.state" if schema == "scheduler" else f"trainshed_{schema}"
    metadata: MetaData = import_module(f"{package}.tables").Base.metadata
    return metadata

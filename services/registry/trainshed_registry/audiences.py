"""Who sees the models, datasets, storages and private repositories that a job reads."""

from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.sources import ModelWeights
from trainshed_proto.spec import JobSpec
from trainshed_proto.storages import StorageSource
from trainshed_registry.git.tokens import users_of_tokens
from trainshed_registry.tables import DatasetRow, ModelRow, StorageRow
from trainshed_registry.visibility import audience_of


async def limited_audiences(
    session: AsyncSession, spec: JobSpec, git_hosts: list[str], code_of_model: str | None
) -> dict[str, list[str]]:
    """The audience of each input that not everyone sees. A deleted model or dataset keeps the audience that it had."""
    models = [spec.model, code_of_model, *(each.model for each in spec.pretrained if isinstance(each, ModelWeights))]
    datasets = [source for source in spec.datasets.values() if isinstance(source, str)]
    audiences = {}
    for noun, table, references in (("dataset", DatasetRow, datasets), ("model", ModelRow, models)):
        for name in (reference.partition("@")[0] for reference in references if reference):
            row: DatasetRow | ModelRow | None = await session.get(table, name)
            if (audience := audience_of(row) if row else []) is not None:
                audiences[f"{noun} `{name}`"] = audience
    for source in (*spec.datasets.values(), *spec.mounts.values()):
        if isinstance(source, StorageSource):
            storage = await session.get(StorageRow, source.storage)
            if storage is None or not storage.definition["everyone"]:
                audiences[f"storage `{source.storage}`"] = storage.definition["users"] if storage else []
    for host in git_hosts:
        if (users := await users_of_tokens(session, [host])) is not None:
            audiences[f"its code from {host}"] = sorted(users)
    return audiences

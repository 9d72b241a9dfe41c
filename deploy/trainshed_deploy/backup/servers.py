"""The servers that hold a deployment's data."""

import contextlib
import os
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Self

from pydantic import SecretStr, ValidationError
from sqlalchemy.ext.asyncio import AsyncConnection

from trainshed_deploy.serving.variables import blaming_variables, read_files, variable_for
from trainshed_deploy.stack.home import StackConfig
from trainshed_deploy.stack.servers import store_settings
from trainshed_proto.errors import BadInputError
from trainshed_shared.database import Database, outages_as_unavailable
from trainshed_shared.settings import DatabaseSettings, StoreSettings
from trainshed_shared.store import BlobStore
from trainshed_shared.vault import Vault, VaultSettings

SCHEMAS = ("gateway", "scheduler", "registry")  # `metrics` is an index, which is rebuilt from the store


class _ExternalSettings(StoreSettings, VaultSettings):
    pass


@dataclass(frozen=True)
class Servers:
    database_urls: Mapping[str, SecretStr]
    store: BlobStore
    vault: Vault

    @classmethod
    def of_stack(cls, config: StackConfig) -> Self:
        # Every field is given, so that no variable of this shell can name other servers.
        defaults = {name: field.default for name, field in StoreSettings.model_fields.items()}
        store = StoreSettings.model_validate(defaults | store_settings(config))
        urls = {schema: SecretStr(config.database_url(schema)) for schema in SCHEMAS}
        return cls(urls, BlobStore(store), Vault(VaultSettings(secrets_key=SecretStr(config.secrets_key))))

    @classmethod
    def from_settings(cls) -> Self:
        for kind in (_ExternalSettings, DatabaseSettings):
            read_files(kind)
        with blaming_variables(_ExternalSettings):
            settings = _ExternalSettings()
        return cls({schema: _database_url(schema) for schema in SCHEMAS}, BlobStore(settings), Vault(settings))

    @property
    def key_check(self) -> str:
        return self.vault.fingerprint("backup")

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[dict[str, AsyncConnection]]:
        """Yield a connection for each schema. What is not committed by the end is rolled back."""
        async with contextlib.AsyncExitStack() as held:
            connections = {}
            for schema, url in self.database_urls.items():
                engine = Database(url, schema).engine
                held.push_async_callback(engine.dispose)
                with outages_as_unavailable():
                    connections[schema] = connection = await held.enter_async_context(engine.connect())
                # Each connection sits idle while the other schemas and the objects are copied, so it must not time out.
                for limit in ("idle_in_transaction_session_timeout", "idle_session_timeout", "statement_timeout"):
                    await connection.exec_driver_sql(f"SET {limit} = 0")
                await connection.commit()
            yield connections


def _database_url(schema: str) -> SecretStr:
    own, common = variable_for(f"{schema}_database_url"), variable_for("database_url")
    name = own if os.environ.get(own) or not os.environ.get(common) else common
    try:
        return DatabaseSettings(database_url=SecretStr(os.environ.get(name, ""))).database_url
    except ValidationError:
        raise BadInputError.at(name, f"Set it to what the {schema} service has as its {common}.") from None

"""Drafts a service's next migration from the difference between its tables and its history.

.venv/bin/python scripts/new_migration.py scheduler "Add queues"
"""

import asyncio
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from alembic.autogenerate import produce_migrations, render_python_code
from alembic.migration import MigrationContext
from pydantic import SecretStr

from trainshed_deploy.programs.catalogue import POSTGRES
from trainshed_deploy.stack.home import Home
from trainshed_deploy.stack.postgres import postgres
from trainshed_deploy.stack.schemas import metadata_of, migrations_of
from trainshed_shared.database import Database

TEMPLATE = '''"""{title}."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "{revision}"
down_revision = {previous!r}


def upgrade() -> None:
    {steps}
'''


async def draft(url: str, service: str, title: str) -> Path:
    folder = migrations_of(service)
    database = Database(SecretStr(url), service)
    await database.migrate(folder)
    async with database.engine.connect() as connection:
        script = await connection.run_sync(
            lambda sync: produce_migrations(MigrationContext.configure(sync), metadata_of(service))
        )
    await database.engine.dispose()
    steps = "\n".join(line for line in render_python_code(script.upgrade_ops).splitlines() if "# ###" not in line)
    steps = steps.replace("ARRAY(", "ARRAY(sa.")  # Alembic leaves the prefix out there
    count = len(list(folder.glob("[0-9]*.py")))
    revision, previous = f"{count + 1:04}", f"{count:04}" if count else None
    file = folder / f"{revision}_{title.lower().replace(' ', '_')}.py"
    file.write_text(TEMPLATE.format(title=title, revision=revision, previous=previous, steps=steps.strip()))
    return file


def main(service: str, title: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(Path(scratch))
        home.create()
        config = home.configure(None)
        child = postgres(home, config, POSTGRES.obtain(print))
        child.prepare()
        with subprocess.Popen(child.argv, stderr=subprocess.DEVNULL) as server:
            try:
                while not child.is_ready():
                    time.sleep(0.1)
                file = asyncio.run(draft(config.database_url(service), service, title))
            finally:
                server.send_signal(child.stop_signal)
    for action in (["check", "--fix"], ["format"]):
        subprocess.run([sys.executable, "-m", "ruff", *action, "--quiet", file], check=False)
    print(f"Read and mend {file}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Drop the log lines that old events quote. Earlier versions did not mask a credential under `env` in them."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table, column in (("events", "body"), ("deliveries", "event")):
        op.execute(
            rf"""UPDATE {table} SET {column} = regexp_replace({column}, ' Its last lines[:]\\n([^"\\]|\\.)*', '', 'g')
            WHERE {column} LIKE '% Its last lines%'"""
        )

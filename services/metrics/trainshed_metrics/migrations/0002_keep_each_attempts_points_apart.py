"""Keep each attempt's points apart."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("folder", sa.Text(), server_default="", nullable=False))
    op.add_column("runs", sa.Column("reopened", sa.Boolean(), server_default="false", nullable=False))
    op.add_column("runs", sa.Column("purged_from", sa.BigInteger(), nullable=True))
    # Their attempts were merged. They are indexed again from their streams when they are next read.
    op.execute("DELETE FROM jobs WHERE id IN (SELECT job_id FROM runs WHERE attempt > 1)")

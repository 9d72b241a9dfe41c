"""Note which nodes can give a job their network behind a firewall."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("nodes", sa.Column("firewall", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.alter_column("nodes", "firewall", server_default=None)

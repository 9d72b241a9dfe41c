"""Note which nodes are a cloud's machines."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("nodes", sa.Column("in_cloud", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.alter_column("nodes", "in_cloud", server_default=None)

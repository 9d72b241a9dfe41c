"""Remember which request made a delivery, so that a repeated request makes no second one."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("deliveries", sa.Column("request_key", sa.Text(), nullable=True))

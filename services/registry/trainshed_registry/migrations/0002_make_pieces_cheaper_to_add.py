"""Make pieces cheaper to add."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.drop_constraint(op.f("pieces_pack_fkey"), "pieces")
    op.drop_constraint(op.f("pieces_pkey"), "pieces")
    for column in ("checksum", "pack"):
        op.alter_column("pieces", column, type_=sa.Text(collation="C"))
    op.create_primary_key(op.f("pieces_pkey"), "pieces", ["checksum", "owner"])

"""Restore the foreign key from pieces to their packs, and note the credential files in archives."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    # Otherwise a registry that is still running could leave another orphan between the two statements.
    op.execute("LOCK packs, pieces IN SHARE ROW EXCLUSIVE MODE")
    op.execute("DELETE FROM pieces WHERE NOT EXISTS (SELECT FROM packs WHERE packs.key = pieces.pack)")
    op.create_foreign_key(op.f("pieces_pack_fkey"), "pieces", "packs", ["pack"], ["key"], ondelete="CASCADE")
    op.add_column("uploads", sa.Column("packed_credentials", postgresql.ARRAY(sa.Text()), nullable=True))

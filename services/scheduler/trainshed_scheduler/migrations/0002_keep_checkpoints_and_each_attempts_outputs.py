"""Keep a job's checkpoints, and each attempt's outputs."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0002"
down_revision = "0001"

# A manifest's key is jobs/JOB/ATTEMPT/...
_ATTEMPT_OF = "split_part(jobs.{} ->> 'manifest', '/', 3)::int"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("unstored", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("attempts", sa.Column("output", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("jobs", sa.Column("later_position", sa.BigInteger(), nullable=True))
    op.add_column("jobs", sa.Column("on_time_limit", sa.Text(), server_default="fail", nullable=False))
    op.create_table(
        "disabled_users",
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("disabled_users_pkey")),
    )
    op.add_column("attempts", sa.Column("replaceable", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("attempts", sa.Column("abandoned", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("replicas", sa.Column("silence", sa.Text(), nullable=True))
    op.create_index("silent_replicas", "replicas", ["node"], postgresql_where=sa.text("silence IS NOT NULL"))
    op.add_column("attempts", sa.Column("network", sa.Text(), nullable=False, server_default="host"))
    op.add_column("nodes", sa.Column("addresses", postgresql.ARRAY(sa.Text()), nullable=False, server_default="{}"))
    op.add_column("nodes", sa.Column("private_networks", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("nodes", sa.Column("long_lease", sa.Double(), nullable=True))
    op.add_column("nodes", sa.Column("stop_announced_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("nodes", sa.Column("lease_granted", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_table(
        "checkpoints",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("paths", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("point", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("saves", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("checkpoints_job_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id", "number", name=op.f("checkpoints_pkey")),
    )
    op.execute(
        "UPDATE attempts SET output = jobs.output FROM jobs "
        f"WHERE jobs.id = attempts.job_id AND attempts.number = {_ATTEMPT_OF.format('output')}"
    )
    op.execute(
        "UPDATE jobs SET checkpoint = (checkpoint::jsonb || jsonb_build_object("
        "'number', 1, 'written_at', extract(epoch FROM coalesce(saved_at, created_at))))::json "
        "WHERE checkpoint ->> 'manifest' IS NOT NULL"
    )
    op.execute(
        "INSERT INTO checkpoints (job_id, number, attempt, rank, paths, point, saves) "
        f"SELECT jobs.id, 1, attempts.number, 0, '{{}}', jobs.checkpoint, coalesce(attempts.accepted_saves, '{{}}') "
        f"FROM jobs JOIN attempts ON jobs.id = attempts.job_id AND attempts.number = {_ATTEMPT_OF.format('checkpoint')}"
    )

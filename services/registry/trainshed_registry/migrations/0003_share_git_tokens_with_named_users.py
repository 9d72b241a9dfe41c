"""Share git tokens with named users. Nobody chose who may use a stored one, so it is left to administrators."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute(
        "UPDATE git_hosts SET definition = (definition::jsonb || "
        "jsonb_build_object('users', jsonb_build_array(), 'everyone', false))::json"
    )

"""Have archives searched anew for credential files, since the .7z and .tar.zst files within them were not opened."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.execute("UPDATE uploads SET packed_credentials = NULL WHERE packed_credentials IS NOT NULL")

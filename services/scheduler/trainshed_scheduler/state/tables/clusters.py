"""Clusters and their nodes."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Identity, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from trainshed_scheduler.state.tables.base import Base
from trainshed_shared.database import now


class ClusterRow(Base):
    __tablename__ = "clusters"

    name: Mapped[str] = mapped_column(primary_key=True)
    address: Mapped[str] = mapped_column(unique=True)
    secrets: Mapped[str | None]  # its token, sealed
    built_in: Mapped[bool] = mapped_column(default=False)  # it comes from the bridge's settings, not from the API
    ray_id: Mapped[str | None]  # what its head calls it
    state: Mapped[str]
    reason: Mapped[str | None]
    added_at: Mapped[datetime] = mapped_column(default=now)


class JoinTokenRow(Base):
    __tablename__ = "join_tokens"

    fingerprint: Mapped[str] = mapped_column(primary_key=True)
    cluster: Mapped[str] = mapped_column(ForeignKey(ClusterRow.name, ondelete="CASCADE"))
    expires_at: Mapped[datetime]


class NodeRow(Base):
    __tablename__ = "nodes"

    name: Mapped[str] = mapped_column(primary_key=True)
    cpu: Mapped[float]
    memory: Mapped[int] = mapped_column(BigInteger)
    disk: Mapped[int] = mapped_column(BigInteger)
    gpu: Mapped[int]
    npu: Mapped[int]
    device_type: Mapped[str]
    device_traits: Mapped[dict[str, Any]] = mapped_column(default={})
    arch: Mapped[str]
    labels: Mapped[dict[str, Any]]
    cluster: Mapped[str] = mapped_column(ForeignKey(ClusterRow.name, ondelete="CASCADE"))
    address: Mapped[str]
    key_fingerprint: Mapped[str | None] = mapped_column(unique=True)  # of the key that `node join` gave it
    join_token: Mapped[str | None]  # the fingerprint of the one that it joined with
    addresses: Mapped[list[str]] = mapped_column(default=[])  # of all its interfaces
    cached_inputs: Mapped[list[str]] = mapped_column(default=[])  # as fingerprints
    sandbox: Mapped[bool]
    private_networks: Mapped[bool] = mapped_column(default=False)
    firewall: Mapped[bool] = mapped_column(default=False)
    in_cloud: Mapped[bool] = mapped_column(default=False)
    changes_users: Mapped[bool] = mapped_column(default=False)
    limits: Mapped[str]
    version: Mapped[str] = mapped_column(default="")  # of its runner
    ready: Mapped[bool]
    cordoned: Mapped[bool] = mapped_column(default=False)
    cordon_reason: Mapped[str | None]  # if a diagnosis cordoned it
    seen_at: Mapped[datetime]
    # See planned_stops.py.
    long_lease: Mapped[float | None]  # in seconds, and perhaps infinite
    stop_announced_at: Mapped[datetime | None]
    lease_granted: Mapped[bool] = mapped_column(default=False)


class WindowRow(Base):
    """It has no foreign key, since a node's row may go and come back while the node is serviced."""

    __tablename__ = "maintenance_windows"
    __table_args__ = (UniqueConstraint("node", "starts_at", "ends_at"),)

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    node: Mapped[str]
    drains_at: Mapped[datetime]
    starts_at: Mapped[datetime]
    ends_at: Mapped[datetime]
    reason: Mapped[str]


class RotationRow(Base):
    __tablename__ = "rotations"

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    user: Mapped[str | None]
    cluster: Mapped[str | None]  # null for a full rotation
    node: Mapped[str | None]
    state: Mapped[str] = mapped_column(default="queued")
    retiring: Mapped[dict[str, Any]] = mapped_column(default={})  # fingerprints of the credentials that are left
    created_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]


class LastPassRow(Base):
    """The leader's sign of life. There is one row."""

    __tablename__ = "last_pass"

    id: Mapped[bool] = mapped_column(primary_key=True, default=True)
    ended_at: Mapped[datetime]
    seconds: Mapped[float]
    forecast: Mapped[dict[str, Any] | None]  # see forecasts.py

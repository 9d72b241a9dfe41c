"""The metrics service's schema. It is only an index: all of it can be rebuilt from the store."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, ForeignKey, Identity, any_, literal
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.orm import DeclarativeBase, InstrumentedAttribute, Mapped, mapped_column

from trainshed_shared.database import table_registry


class Base(DeclarativeBase):
    registry = table_registry()


class JobRow(Base):
    """How far a job's streams have been read. Whoever changes its runs holds this row's lock."""

    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    offsets: Mapped[dict[str, Any]]  # by the replica's key
    finished: Mapped[list[str]]  # the keys of those that were read to their final end


class RunRow(Base):
    """What one attempt tracked in an Aim run, or in a folder of event files. The rows of a number make one run."""

    __tablename__ = "runs"

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    job_id: Mapped[str] = mapped_column(ForeignKey(JobRow.id, ondelete="CASCADE"), index=True)
    role: Mapped[str]
    index: Mapped[int]
    rank: Mapped[str]
    source: Mapped[str]
    folder: Mapped[str] = mapped_column(server_default="")
    reopened: Mapped[bool] = mapped_column(server_default="false")
    purged_from: Mapped[int | None] = mapped_column(BigInteger)  # the lowest step of TensorBoard's purge markers
    number: Mapped[int | None]  # in its replica. Null if all of it was rolled back
    attempt: Mapped[int]
    alias: Mapped[str]  # what that attempt's stream calls it
    restored_at: Mapped[float | None]
    started_at: Mapped[float | None]
    name: Mapped[str]
    params: Mapped[dict[str, Any]]
    metrics: Mapped[dict[str, Any]]  # by key, each as the API shows it. Of the points in view
    series: Mapped[dict[str, Any]]  # by the same key: its number, name, context, `Start` and `View`


class ChunkRow(Base):
    """Consecutive points of one series, as arrays of doubles. The steps of two chunks never overlap."""

    __tablename__ = "chunks"

    run_id: Mapped[int] = mapped_column(ForeignKey(RunRow.id, ondelete="CASCADE"), primary_key=True)
    series: Mapped[int] = mapped_column(primary_key=True)
    first_step: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    last_step: Mapped[int] = mapped_column(BigInteger)
    size: Mapped[int]
    low: Mapped[float]
    high: Mapped[float]
    steps: Mapped[bytes]
    epochs: Mapped[bytes]
    times: Mapped[bytes]
    values: Mapped[bytes]


def is_among(column: InstrumentedAttribute[Any], values: Sequence[object]) -> ColumnElement[bool]:
    """One parameter, however many values there are."""
    return column == any_(literal(list(values), ARRAY(column.type)))

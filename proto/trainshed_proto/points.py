"""What a replica tracked, as the runner stores it: an append-only stream with one record of JSON a line. Private.

A record may come twice, and a line that is no record is skipped.
"""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, StringConstraints, TypeAdapter, model_validator

from trainshed_proto.base import BaseModel
from trainshed_proto.fields import JobKind
from trainshed_proto.launch import ReplicaId

POINTS_STREAM = "points"
RECORD_BYTES = 2**21
RUNS_PER_REPLICA = SERIES_PER_RUN = 1000
SAME_FOLDER = "//"  # separates a folder of event files from a number, in the name of a later run there

Source = Literal["aim", "wandb", "mlflow", "tensorboard", "log", "resources"]
Word = Annotated[str, StringConstraints(max_length=500, pattern=r"^[^\x00]*$")]
Context = Annotated[dict[Word, Word], Field(max_length=20)]
Step = Annotated[int, Field(gt=-(2**53), lt=2**53)]
Time = Annotated[float, Field(ge=0, lt=2**36)]
Param = bool | int | Annotated[float, Field(allow_inf_nan=False)] | Word | None


class RunRecord(BaseModel):
    """It comes before the run's points, and again whenever it has changed."""

    type: Literal["run"] = "run"
    run: Word
    source: Source = "aim"
    rank: Word = "0"  # of its process, within the replica
    name: Word = ""
    params: dict[Word, Param] = Field({}, max_length=1000)
    restored_at: Time | None = None  # when the checkpoint that this attempt restored was written
    started_at: Time | None = None  # when a later attempt began. Its run of resources reports this first
    folder: Word = ""  # for event files: the label that it shares with folders that may continue it
    reopened: bool = False  # whether that folder came with event files of an earlier attempt


class PurgeRecord(BaseModel):
    """TensorBoard's marker: the run's points so far are void from this step on."""

    type: Literal["purge"] = "purge"
    run: Word
    step: Step


class PointsRecord(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    type: Literal["points"] = "points"
    run: Word
    name: Word
    context: Context = {}
    counted: bool = False  # the script gave no steps, so they begin at zero in every attempt
    steps: list[Step] = Field(min_length=1)
    epochs: list[float | None]
    times: list[Time]
    values: list[float]

    @model_validator(mode="after")
    def _columns_are_of_one_length(self) -> Self:
        if not len(self.steps) == len(self.epochs) == len(self.times) == len(self.values):
            raise ValueError("The columns differ in length.")
        return self


Record = RunRecord | PointsRecord | PurgeRecord
RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="type")])


class JobSelection(BaseModel):
    """The metrics service asks the scheduler for the jobs that the caller may see, of these."""

    jobs: list[str] | None = None
    project: str | None = None
    kind: JobKind | None = None
    sweep: str | None = None
    tags: list[str] = []
    ran_after: datetime | None = None
    with_hyperparameters: bool = True


class JobBrief(BaseModel):
    id: str
    name: str
    kind: str
    state: str
    owner: str
    project: str
    created_at: datetime
    hyperparameters: dict[str, str | None]
    metrics: dict[str, float | str]
    replicas: list[tuple[int, str, int, bool]] = Field(description="Attempt, role, index, and whether all is stored.")

    def replica_ids(self) -> dict[ReplicaId, bool]:
        return {
            ReplicaId(job_id=self.id, attempt=attempt, role=role, index=index): stored
            for attempt, role, index, stored in self.replicas
        }


class JobBriefs(BaseModel):
    items: list[JobBrief]

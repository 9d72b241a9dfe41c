"""Runs and their curves as the API shows them."""

import json
import math
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer

from trainshed_proto.base import BaseModel
from trainshed_proto.fields import Description, Line, Name, Page, Strict, Tags, text_of
from trainshed_proto.hyperparameters import ParameterName, WrittenValue, flattened
from trainshed_proto.visibility import Visibility

Axis = Literal["step", "epoch", "time"]
Hyperparameter = bool | int | float | str | None

# The JSON of a reply without its `x` and `values`, a newline, and then those of each curve as little-endian doubles.
PACKED_CURVES = "application/vnd.trainshed.curves"
SAME_X = "same_x=1"  # a parameter of that type: a curve that is marked `same_x` has the `x` of the one before it
# What a job logged with wandb and MLflow. It lies beside `.aim`, and is stored, viewed and imported with it.
OTHERS_REPORT = ".tracked.jsonl"


def spelt(number: float) -> float | str:
    """JSON has no NaN or infinity, so they travel as text."""
    return number if math.isfinite(number) else json.dumps(number)


Number = Annotated[float, PlainSerializer(spelt, when_used="json")]


def metric_key(name: str, context: dict[str, str]) -> str:
    """`loss`, or with a context, `loss{subset=val}`."""
    return name + "{" + ",".join(f"{key}={context[key]}" for key in sorted(context)) + "}" if context else name


class MetricSummary(BaseModel):
    """`NaN`, `Infinity` and `-Infinity` come as text. `min` and `max` are NaN only if every value is."""

    name: str
    context: dict[str, str]
    last: Number
    min: Number
    max: Number
    step: int | None = Field(description="The last. Null for a number from `metrics.json`, which has no curve.")
    points: int


class Run(BaseModel):
    """A tracker's run, a folder's TensorBoard scalars, a log's numbers, or a job that has none of them."""

    id: str = Field(description="The job's id, then the replica if there are several, then its number from 2 on.")
    name: str = Field(description="The name that the script gave it, if any.")
    source: str | None = Field(description="`aim`, `wandb`, `mlflow`, `tensorboard` or `log`.")
    replica: str | None
    job_id: str
    job_name: str
    kind: str
    state: str
    owner: str
    project: str
    created_at: datetime
    hyperparameters: dict[str, Hyperparameter] = Field(description="The job's, and over them the run's own.")
    metrics: dict[str, MetricSummary] = Field(description="By name and context, such as `loss{subset=val}`.")


class RunPage(Page[Run]):
    total: int = Field(description="How many runs match.")
    differing: list[str] = Field(description="The hyperparameters that are not the same in all that match.")


class Curve(BaseModel):
    run: str
    job_id: str
    job_name: str
    replica: str
    metric: str = Field(description="The name with the context, such as `loss{subset=val}`.")
    name: str
    context: dict[str, str]
    points: int = Field(description="How many it has on this axis, before it was reduced.")
    x: list[float] = Field(description="Steps, epochs, or seconds since the run's first point.")
    values: list[Number]


class CurveSet(BaseModel):
    axis: Axis
    items: list[Curve]


class Difference(BaseModel):
    field: str = Field(description="A key of the job file, such as `datasets.train`, or `code/` and a file's path.")
    first: Any = Field(description="Null where the job lacks it. For a file, the start of its checksum.")
    second: Any


class RunImport(Strict):
    upload: Name = Field(description="It holds an `.aim` folder, TensorBoard event files, `metrics.json`, or several.")
    name: Annotated[Line, text_of(at_least=1, at_most=200)] = "imported"
    description: Description = ""
    tags: Tags = []
    project: Name = "default"
    queue: Name = "default"
    visibility: Visibility = "queue"
    hyperparameters: Annotated[dict[ParameterName, WrittenValue], BeforeValidator(flattened)] = Field(
        {}, description="Shown with every run."
    )


class Reindexing(Strict):
    jobs: list[Name] = Field([], max_length=1000, description="Else all, which takes an administrator.")


class Reindexed(BaseModel):
    jobs: int

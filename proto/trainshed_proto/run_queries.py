"""Which runs to show, and in what order. A query is data: no part of it is ever evaluated."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from trainshed_proto.errors import BadInputError
from trainshed_proto.fields import JobKind, JobReference, Name, Strict, Tags, Text, text_of
from trainshed_proto.validation import validate

Operator = Literal["eq", "ne", "lt", "le", "gt", "ge", "contains"]
Key = Annotated[Text, text_of(at_least=1, at_most=2000)]
JobIds = Annotated[list[JobReference], Field(max_length=1000), AfterValidator(lambda ids: list(dict.fromkeys(ids)))]

_SIGNS = {"==": "eq", "!=": "ne", "<=": "le", ">=": "ge", "=": "eq", "<": "lt", ">": "gt", "~": "contains"}
_COLUMN = r"(?:(?P<of>last|min|max)\((?P<metric>.+)\)|(?P<hyperparameter>[^=!<>~()]*[^=!<>~()\s]))"


class Column(Strict):
    hyperparameter: Key | None = None
    metric: Key | None = Field(None, description="Its context may be left out where a run has only one.")
    of: Literal["last", "min", "max"] = Field("last", description="Which of the metric's values.")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.hyperparameter is None) == (self.metric is None):
            raise ValueError("Give either `hyperparameter` or `metric`.")
        return self


class Condition(Column):
    """A run that lacks the column meets no condition on it. What reads as a number is compared as one."""

    op: Operator = "eq"
    value: Annotated[Text, text_of(at_most=2000)]

    @classmethod
    def parse(cls, text: str) -> "Condition":
        """From a short form, like `lr<0.01` or `max(accuracy)>=0.9`."""
        found = re.fullmatch(rf"(?s){_COLUMN}\s*(?P<op>{'|'.join(_SIGNS)})\s*(?P<value>.*)", text.strip())
        if not found:
            raise BadInputError(f"{text!r} is not a condition. Write it like `lr<0.01` or `max(accuracy)>=0.9`.")
        return validate(cls, found.groupdict() | {"op": _SIGNS[found["op"]]})


class Order(Column):
    """Runs that lack the column, or have NaN in it, come last either way."""

    descending: bool = False

    @classmethod
    def parse(cls, text: str) -> "Order":
        """From a short form, like `lr` or `-max(accuracy)`."""
        found = re.fullmatch(rf"(?P<descending>-?){_COLUMN}", text.strip())
        if not found:
            raise BadInputError(f"{text!r} is not an order. Write it like `lr`, `min(loss)` or `-max(accuracy)`.")
        return validate(cls, found.groupdict() | {"descending": bool(found["descending"])})


class RunQuery(Strict):
    jobs: JobIds = Field([], description="These, in this order. Else all that match, newest first.")
    project: Name | None = None
    kind: JobKind | None = None
    sweep: Name | None = None
    tags: Tags = Field([], description="All of these.")
    where: list[Condition] = Field([], max_length=50, description="All of these.")
    order: list[Order] = Field([], max_length=10)
    limit: int = Field(1000, ge=1, le=10_000)
    cursor: Annotated[Text, text_of(at_most=100)] | None = None

"""Field types that several contracts share."""

import itertools
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, ConfigDict, Discriminator, Field, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError, ValidationError

from trainshed_proto.base import BaseModel
from trainshed_proto.errors import MOST_FIELD_ERRORS, did_you_mean
from trainshed_proto.masks import SECRET_MASK
from trainshed_proto.paths import check_path
from trainshed_proto.units import parse_duration

T = TypeVar("T")

JobKind = Literal["training", "evaluation", "debug", "workspace"]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_cursor: str | None = Field(None, description="Pass it as `cursor` for more. Null on the last page.")
    total: int | None = Field(None, exclude_if=lambda total: total is None, description="Only with `count=true`.")


class Strict(BaseModel):
    """Something that users write: an unknown key is an error that suggests the right one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        unknown = [
            InitErrorDetails(
                type=PydanticCustomError("unknown_key", "{why}", {"why": cls._why_unknown(str(key))}),
                loc=(str(key),),
                input=None,
            )
            for key in itertools.islice((key for key in data if key not in cls.model_fields), MOST_FIELD_ERRORS)
        ]
        if unknown:
            raise ValidationError.from_exception_data(cls.__name__, unknown)
        # A key left empty means its default.
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def _why_unknown(cls, key: str) -> str:
        hint = did_you_mean(key, cls.model_fields) or f" The keys are: {', '.join(cls.model_fields)}."
        return f"Unknown key.{hint}"


def as_message(text: str) -> str:
    """Reasons and notices quote file names and installers, which may hold what JSON or PostgreSQL refuses."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:80]!r} cannot be used. {advice}")
        return text

    return AfterValidator(check)


def parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    """Check the text with `parse`, but keep it as it was written."""

    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


def _spell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | dict):
        raise ValueError("Give one value. To pass brackets or braces as text, put the value in quotes.")
    return str(value) if isinstance(value, int | float) else value


def _storable(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("The text holds a NUL or a broken character. Remove it.")
    return text


def text_of(*, at_least: int = 0, at_most: int) -> AfterValidator:
    def check(text: str) -> str:
        if not at_least <= len(text) <= at_most:
            raise ValueError(f"Use {at_least} to {at_most:,} characters; this has {len(text):,}.")
        return text

    return AfterValidator(check)


def by_shape(*keys: str, advice: str) -> Discriminator:
    """Picks a union's member by the key that was written, so that an error speaks of that member alone."""

    def choose(value: Any) -> str | None:
        if isinstance(value, Strict):
            value = type(value).model_fields
        if isinstance(value, dict):
            written = [key for key in keys if key in value]
            words = list(itertools.islice(value, MOST_FIELD_ERRORS))
            misspelt = (key for key in keys if any(did_you_mean(str(word), [key]) for word in words))
            return next((f"[{key}]" for key in written or misspelt), None)
        return None if isinstance(value, list) else "[text]"

    return Discriminator(choose, custom_error_type="shape", custom_error_message=advice)


def not_masked(secret: str) -> str:
    if secret == SECRET_MASK:
        raise ValueError("Only the job's creator sees this secret. Give a value of your own.")
    return secret


def _inner_path(text: str) -> str:
    path = text.removeprefix("./").strip("/")
    return "" if path in ("", ".") else check_path(path)


def _at_most_a_month(text: str) -> None:
    if parse_duration(text) > 30 * 86400:
        raise ValueError("Use at most 30d.")


def _in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC)
    except OverflowError:
        raise ValueError("In UTC it must lie between the years 1 and 9999.") from None


Moment = Annotated[AwareDatetime, AfterValidator(_in_utc)]
Text = Annotated[str, BeforeValidator(_spell), AfterValidator(_storable)]
Line = Annotated[Text, matching(r"[^\x00-\x1f\x7f-\x9f]*", "Leave out line breaks and control characters.")]
Description = Annotated[Text, text_of(at_most=2000)]
JobReference = Annotated[Line, text_of(at_least=1, at_most=200)]  # an id, the end of one, or a name
Tag = Annotated[Line, text_of(at_least=1, at_most=100)]
Tags = Annotated[list[Tag], Field(max_length=50)]
LocalPathText = Annotated[Line, text_of(at_least=1, at_most=4096)]
InnerPath = Annotated[Text, AfterValidator(_inner_path)]  # empty for the whole folder
Secret = Annotated[Text, text_of(at_least=1, at_most=30_000), AfterValidator(not_masked)]
Duration = Annotated[Text, parsed_by(parse_duration)]
Delay = Annotated[Text, parsed_by(_at_most_a_month)]  # a duration that is added to a date

NAME_PATTERN = r"\w[\w.-]{0,99}"
Name = Annotated[
    Text, matching(NAME_PATTERN, "Use up to 100 letters, digits, `_`, `.` or `-`, starting with a letter or digit.")
]

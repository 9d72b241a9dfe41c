"""How TI-ONE and SageMaker read a hyperparameter's text, and spell it as an argument and as a variable."""

import json
import re
from collections.abc import Mapping

LAYOUTS_WITH_TYPES = ("ti", "sagemaker")


def decoded(text: str | None) -> object:
    """What the text means as JSON, or else the text."""
    try:
        value = json.loads("null" if text is None else text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    # An escape may stand for a character that no argument or variable can hold.
    return text if re.search("[\0\ud800-\udfff]", _as_argument(value)) else value


def unquoted(hyperparameters: Mapping[str, str | None]) -> dict[str, str | None]:
    """Turn JSON strings such as `"adam"`, which estimators write, into the plain text that the script gets."""
    return {name: value if isinstance(value := decoded(text), str) else text for name, text in hyperparameters.items()}


def as_arguments(hyperparameters: Mapping[str, str | None]) -> list[str]:
    words = []
    for name, text in sorted(hyperparameters.items()):
        words.append(f"--{name}" if len(name) > 1 else f"-{name}")
        if text is not None:  # a key without a value is a bare flag, as in every layout
            value = decoded(text)
            words.append(text if type(value) in (int, float) else _as_argument(value))  # so 1.10 stays as typed
    return words


def as_variable(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _as_argument(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{key}={value[key]}" for key in sorted(value))
    return "" if value is None else str(value)

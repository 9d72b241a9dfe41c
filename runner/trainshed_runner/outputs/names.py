"""What a file's name suggests: whether it is a checkpoint's, and which of its numbers count steps. Pure."""

import re
from enum import IntEnum
from typing import Literal, NamedTuple


class Kind(IntEnum):
    """In order of how likely it is to be what a job resumes from."""

    LOG = 0  # only appended to
    LOOSE = 1  # a table, a sample or a temporary file: it stands alone
    OTHER = 2
    ARRAYS = 3
    BEST = 4  # weights that are written only now and then
    WEIGHTS = 5


_STEP_WORD = r"(?:epoch|steps?|iter(?:ation)?|ckpt|checkpoint|updates?|batch)[-_=. ]?"
_WEIGHTS = re.compile(r"\.(pth?(\.tar)?|ckpt|safetensors|keras|(pd)?params|distcp|gguf|index|data-[\w-]+)\Z")
_WEIGHTS_WORD = re.compile(r"(ckpt|checkpoint|model|weights|optim|state|last|best|shard)[^/]*\Z")
_ARRAYS = re.compile(r"\.(np[yz]|bin|dat|pkl|pickle|joblib|h5|hdf5|msgpack|onnx)\Z")
_PLAIN_TEXT = re.compile(r"\.(json|txt|ya?ml|toml|md|py)\Z")
_LOG = re.compile(r"\.(log|out|err)(\.\d+)?\Z|tfevents|(\A|/)(\.aim|wandb|mlruns)/|log[^/]*\.txt\Z")
_LOGGED_COPIES = ("wandb-files/", "mlflow-files/")  # the job resumes from the originals
_LOOSE = re.compile(r"\.(csv|tsv|jsonl|png|jpe?g|gif|webp|bmp|tiff?|svg|pdf|html|wav|mp3|flac|mp4|avi|webm)\Z")
_TEMPORARY = re.compile(
    r"([._-]tmp([.-]\w+)?|\.temp|\.(part|partial|incomplete|new)|~|(\A|/)\.?(tmp\w{6,8}(\.\w+)?|tmp[._-][^/]+|temp[._-][a-z][^/]*))\Z"
    rf"|(\A|/)\.?te?mp[._-]{_STEP_WORD}\d+/|(\d|{_STEP_WORD})[._-]te?mp(-\d+)?/"
)
_BEST = re.compile(r"(?<![a-z])best")
_LAST = re.compile(r"(?<![a-z])(last|latest)[^/]*\Z")
_WHOLE_WORDS = r"last|latest|checkpoint|ch?kpt|snapshot|state|train(ing)?|global|ep(och)?|steps?|iter(ation)?"
_WHOLE = re.compile(rf"(\A|/)({_WHOLE_WORDS}|[-_=\d])+(\.[^/]*)?\Z|\.(ckpt|keras)\Z")
_TRAINING_STATE = re.compile(r"(?<![a-z])(opt|ema|adam|sched|disc|momentum|critic|target)[^/]*\Z")
_SCORES = re.compile(r"(metric|score|result|eval|history|acc|loss)[^/]*\Z")
_STEP_FOLDER = re.compile(rf"\A.*(?:{_STEP_WORD}|(?<![^/]))\d+(?=/)")
_NUMBER = re.compile(
    r"(?P<label>\d+(?:[-_:t]\d+){2,}|\d+\.\d+|(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{8,})|\d+", re.IGNORECASE
)
_SHARD_COUNT = re.compile(r"\d-of-(\d{1,9})[^/]*\Z")
_BEFORE_STEP = re.compile(rf"{_STEP_WORD}\Z")
_BEFORE_INDEX = re.compile(r"(?:(?:shard|rank|worker|replica)[-_=]?|-of-|\.data-|__)\Z")


def kind_of(path: str) -> Kind:
    path = path.lower()
    if path.startswith(_LOGGED_COPIES):
        return Kind.LOOSE
    is_weights = _WEIGHTS.search(path)
    if _LOG.search(path) and not is_weights and not _ARRAYS.search(path):
        return Kind.LOG
    if _LOOSE.search(path) or _TEMPORARY.search(path):
        return Kind.LOOSE
    is_named_so, is_text = _WEIGHTS_WORD.search(path), _PLAIN_TEXT.search(path)
    if is_weights or (is_named_so and not is_text):
        return Kind.BEST if is_best(path) else Kind.WEIGHTS
    return Kind.ARRAYS if is_named_so or _ARRAYS.search(path) else Kind.OTHER


def is_best(path: str) -> bool:
    return _BEST.search(path.lower()) is not None


def is_last(path: str) -> bool:
    return _LAST.search(path.lower()) is not None


def is_whole_checkpoint(path: str) -> bool:
    """As `last.pt` and `epoch-3.pt` are. `model.pt` names a part, which another may follow."""
    return _WHOLE.search(path.lower()) is not None


def shard_count(path: str) -> int | None:
    """7 for `model-00002-of-00007.safetensors`."""
    found = _SHARD_COUNT.search(path)
    return int(found[1]) if found else None


def is_training_state(path: str) -> bool:
    """It may be just as large as the model beside it, but is no copy of that."""
    return _TRAINING_STATE.search(path.lower()) is not None


def is_a_score(path: str) -> bool:
    return _SCORES.search(path.lower()) is not None


def step_folder(path: str) -> str | None:
    """`runs/checkpoint-500` for any path within it."""
    found = _STEP_FOLDER.match(path.lower())
    return path[: found.end()] if found else None


class Number(NamedTuple):
    text: str
    # An index tells a checkpoint's shards apart. A label is a time, a loss or a hash.
    role: Literal["step", "index", "label", "unknown"]


def shape_of(path: str) -> str:
    """Equal for `step-100/model.pt` and `step-200/model.pt`."""
    return _NUMBER.sub("#", path)


def numbers_in(path: str) -> list[Number]:
    numbers, folder = [], step_folder(path)
    for found in _NUMBER.finditer(path):
        before, after = path[max(0, found.start() - 12) : found.start()].lower(), path[found.end() :]
        if found["label"]:
            numbers.append(Number(found[0], "label"))
        elif _BEFORE_STEP.search(before):
            numbers.append(Number(found[0], "step"))
        elif _BEFORE_INDEX.search(before) or after.startswith("-of-") or _is_in_named_step(folder, found.start()):
            numbers.append(Number(found[0], "index"))
        else:
            numbers.append(Number(found[0], "unknown"))
    return numbers


def _is_in_named_step(folder: str | None, position: int) -> bool:
    """A folder with a bare number may also be a run's or a seed's."""
    return folder is not None and position > len(folder) and not folder.rpartition("/")[2].isdigit()

"""Turns the bytes of users' text files and file names into text, in the encoding that chardet tells."""

import functools
import re
from collections.abc import Callable, Collection, Iterable, Sequence

from trainshed_proto.errors import BadInputError

_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
_DOUBLE_BYTE = ("gb18030", "big5hkscs", "cp932", "euc_kr")
WINDOWS = (*_DOUBLE_BYTE, "cp1252", "cp1250", "cp1254")
DOS = ("gb18030", "big5hkscs", "euc_kr", "cp850", "cp852", "cp857")  # in which Windows writes a zip's names
# chardet is shown only these, or the ASCII around them would decide. A character's second byte can be ASCII.
_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,20}(?:[\x80-\xff](?:[A-Za-z]+|[@-~])?)+")
_PRIORS: dict[str | None, float] = {"euc_kr": 0.5}  # a few Chinese characters often pass for Korean
_LEAST_CONFIDENCE = 0.002  # text in other code pages, such as Cyrillic ones, gets less


def decode_text(content: bytes) -> str:
    """The same text, however an editor saved it."""
    words = [] if _is_utf8(content) else _FOREIGN_WORD.findall(content)
    encoding = _encoding_of(content, _WIDE) if b"\0" in content else _encoding_of(_sample_of(words), WINDOWS)
    is_mixed = encoding in WINDOWS and any(_stays_utf8(word, encoding) for word in words)
    try:
        text = content.decode("utf-8" if is_mixed or not encoding else encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInputError(
            f"Line {line} is not valid UTF-8, and its encoding is unclear. Save the file as UTF-8."
        ) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def name_decoder(
    names: Iterable[bytes], code_pages: Sequence[str] = WINDOWS, *, from_windows: bool = False, strict: bool = False
) -> Callable[[bytes], str]:
    """Decodes file names that declare no encoding. One is too short to go by, so all of `names` decide.

    Those `from_windows` are in a code page even if all would pass for UTF-8. Where the encoding is unclear, `strict`
    refuses a name. Otherwise its odd bytes are spelt out.
    """

    @functools.cache
    def encoding() -> str | None:
        words = {word for name in names if not name.isascii() for word in _FOREIGN_WORD.findall(name)}
        return _encoding_of(_sample_of(words), code_pages) if from_windows or not all(map(_is_utf8, words)) else None

    def decode(part: bytes) -> str:
        if _stays_utf8(part, "gb18030") or _stays_utf8(part, encoding()):  # the first spares reading the names
            return part.decode()
        if strict and not encoding():
            shown = part.decode(errors="backslashreplace")
            raise BadInputError(f"The name `{shown}` is not valid UTF-8, and its encoding is unclear. Make it UTF-8.")
        return part.decode(encoding() or "utf-8", "backslashreplace")

    return lambda name: name.decode() if name.isascii() else "/".join(map(decode, name.split(b"/")))


def _sample_of(words: Collection[bytes]) -> bytes:
    return b"".join(word + b" " for word in sorted({word for word in words if not _is_utf8(word)} or words))


def _encoding_of(sample: bytes, encodings: Sequence[str]) -> str | None:
    if not sample:
        return None
    import chardet  # slow to import, and seldom needed

    found = chardet.detect_all(
        sample, include_encodings=encodings, ignore_threshold=True, compat_names=False, no_match_encoding=None
    )
    best = max(found, key=lambda each: each["confidence"] * _PRIORS.get(each["encoding"], 1))
    return best["encoding"] if best["confidence"] >= _LEAST_CONFIDENCE else None


def _stays_utf8(word: bytes, among: str | None) -> bool:
    """Double-byte code pages pass for UTF-8's characters of two bytes (猫 is also è), but hardly for longer ones."""
    return word.isascii() or (_is_utf8(word) and (among not in _DOUBLE_BYTE or max(word) >= 0xE0))


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content

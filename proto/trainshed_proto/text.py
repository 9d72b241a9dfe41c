"""Turns the bytes of users' text files and file names into text.

charset-normalizer needs a page of prose, and these hold a few words. So it is shown only those, and few candidates.
"""

import functools
import math
import re
from collections.abc import Callable, Iterable

from trainshed_proto.errors import BadInputError

_GBK = "gb18030"  # which includes it
_CYRILLIC = "cp1251"  # Greek, Hebrew and Arabic pass for it too, so it is refused
_MORE_THAN_ACCENTS = re.compile(
    rb"[\x80-\xff]{4}|(?<![A-Za-z\x80-\xff])[\x80-\xff]{2}|[\xc0-\xff][@-_]|[\x81-\x84\x86-\x90]"
)
_LAST_LATIN_BYTE = 0xC5  # in UTF-8
_NO_SYMBOL = re.compile(rb"[\x80-\xff]{4,}|(?<![^/])[\x80-\xff]{2}(?![^/.])")
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def decode_text(content: bytes) -> str:
    """The same text, however an editor saved it."""
    if b"\0" in content:
        encoding = _detect(content, _WIDE)
    elif _is_utf8(content):
        encoding = None
    else:
        japanese = ["cp932"] if re.search(rb"[\x81-\x9f]", content) else []  # without these bytes, it is GBK
        encoding = _code_page(content, "cp1252", [_CYRILLIC, *japanese])
    try:
        text = content.decode(encoding if encoding and encoding != _CYRILLIC else "utf_8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInputError(f"Line {line} is not valid UTF-8. Save the file as UTF-8.") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def name_decoder(names: Iterable[bytes], western: str = "cp1252", *, archived: bool = False) -> Callable[[bytes], str]:
    """Decodes file names that declare no encoding. One is too short to go by, so all of `names` decide.

    Short GBK names can be valid UTF-8 too: 猫 is also è. They are taken for GBK if other names are GBK or, in an
    archive, if they are nonsense in UTF-8. `names` is read only when a name is in doubt.
    """

    @functools.cache
    def encoding() -> str:
        parts = sorted({part for name in names for part in name.split(b"/") if _is_in_doubt(part)})
        if legacy := [part for part in parts if not _is_utf8(part)]:
            return _code_page(b"/".join(legacy), western) or western
        # The detector is often wrong about Latin letters with accents, and about a symbol in an ASCII word.
        words = _NO_SYMBOL.findall(b"/".join(parts)) if archived else []
        is_doubted = any(max(word) > _LAST_LATIN_BYTE for word in words)
        return (
            _GBK
            if is_doubted and _detect(_foreign_words(b"/".join(words)), ["utf_8", "gb2312"]) == "gb2312"
            else western
        )

    def decode(part: bytes) -> str:
        if not _is_in_doubt(part) or (encoding() != _GBK and _is_utf8(part)):
            return part.decode()
        return part.decode(encoding(), "backslashreplace")

    return lambda name: name.decode() if name.isascii() else "/".join(map(decode, name.split(b"/")))


def _code_page(content: bytes, western: str, others: Iterable[str] = ()) -> str | None:
    candidates = [_GBK, western, *others] if _MORE_THAN_ACCENTS.search(content) else [western]
    return _detect(_foreign_words(content), candidates)


def _detect(sample: bytes, candidates: list[str]) -> str | None:
    from charset_normalizer import from_bytes  # slow to import, and seldom needed

    match = from_bytes(sample, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False).best()
    return match.encoding if match else None


def _foreign_words(content: bytes) -> bytes:
    words = (word for word in re.split(rb"[\x00-\x2f\x3a-\x3f]", content) if not word.isascii())
    return b"".join(word + b" " for word in dict.fromkeys(words)) * 8


def _is_in_doubt(name: bytes) -> bool:
    """Other encodings pass for UTF-8's characters of two bytes, but hardly for its longer ones."""
    return not name.isascii() and not (max(name) >= 0xE0 and _is_utf8(name))


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content

"""Turns the bytes of users' text files and file names into text. chardet tells the encoding of what is not UTF-8."""

import functools
import math
import re
from collections.abc import Callable, Iterable
from typing import Literal

from trainshed_proto.errors import BadInputError

# A word or two fits several code pages, so the rarer ones start behind, by this much in log-likelihood.
_HANDICAPS = {
    "gb18030": 0,
    "big5hkscs": 3,
    "cp932": 4,
    "euc_kr": 6,
    "cp874": 7,
    "cp1252": 2,
    "cp1254": 2,
    "cp1250": 3,
    "cp1253": 6,
    "cp1251": 8,
    "cp1255": 9,
    "cp1256": 9,
}
_CLEAR_LEAD = 1.2
_NOISE = 0.001  # in chardet's confidence
_DOUBLE_BYTE = ("gb18030", "big5hkscs", "cp932", "euc_kr")
# Windows writes a zip's names in the code page of DOS.
_DOS = {"cp1252": "cp850", "cp1250": "cp852", "cp1254": "cp857", "cp1251": "cp866", "cp1253": "cp737"}
# A character's second byte can be ASCII. Numbers and the like are left out, so that 猫1 and 猫2 count as one word.
_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,20}(?:[\x80-\xff](?:[A-Za-z]+|[@-~])?)+")
_RARE_LETTER = re.compile("(?![ƠơƯư])[\u013f\u0180-\u02ff\u0370-\u037f]")  # Vietnamese uses those four


def decode_text(content: bytes) -> str:
    """The same text, however an editor saved it."""
    encoding = None
    if b"\0" in content:
        encoding = next(iter(_confidences(content, ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])), None)
    elif not _is_utf8(content):
        words = _foreign_words([content])
        guess, is_sure = _code_page(words)
        if is_sure and not any(_stays_utf8(word, guess) for word in words):
            encoding = guess
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInputError(
            f"Line {line} is not valid UTF-8, and its encoding is unclear. Save the file as UTF-8."
        ) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def name_decoder(
    names: Iterable[bytes], archive: Literal["zip", "tar"] | None = None, *, strict: bool = False
) -> Callable[[bytes], str]:
    """Decodes file names that declare no encoding. One is too short to go by, so all of `names` decide.

    They are read only when a name is in doubt. If they leave doubt, `strict` refuses in place of the best guess.
    """

    @functools.cache
    def code_page() -> tuple[str, bool]:
        words = _foreign_words(names)
        if all(map(_is_utf8, words)):
            return "gb18030" if archive and _is_disguised_gbk(words) else "utf-8", True
        return _code_page(words, dos=archive == "zip")

    def decode(part: bytes) -> str:
        if _stays_utf8(part, "gb18030"):
            return part.decode()
        encoding, is_sure = code_page()
        if _stays_utf8(part, encoding):
            return part.decode()
        if strict and not is_sure:
            shown = part.decode(errors="backslashreplace")
            advice = "Pack it with UTF-8 names, or upload it as a folder" if archive else "Rename it in UTF-8"
            raise BadInputError(f"The name `{shown}` is not valid UTF-8, and its encoding is unclear. {advice}.")
        return part.decode(encoding, "backslashreplace")

    return lambda name: name.decode() if name.isascii() else "/".join(map(decode, name.split(b"/")))


def _code_page(words: list[bytes], *, dos: bool = False) -> tuple[str, bool]:
    """The likeliest one, and whether it is clearly ahead of each that reads the words otherwise."""
    sample = b"".join(word + b" " for word in words if not _is_utf8(word))
    handicaps = {_DOS.get(name, name) if dos else name: handicap for name, handicap in _HANDICAPS.items()}
    evidence = len(sample) - len(sample.decode("ascii", "ignore"))
    readings = []
    for encoding, confidence in _confidences(sample, handicaps).items():
        text = sample.decode(encoding, "replace")
        # Chinese passes for Korean with Chinese characters in it, which Koreans hardly write.
        if confidence > _NOISE / 3 and not (encoding == "euc_kr" and re.search("[\u4e00-\u9fff]", text)):
            readings.append((evidence * math.log(confidence + _NOISE) - handicaps[encoding], encoding, text))
    best, encoding, _ = max(readings, default=(0, "cp850" if dos else "cp1252", ""))
    return encoding, len({text for score, _, text in readings if score > best - _CLEAR_LEAD}) == 1


def _confidences(sample: bytes, encodings: Iterable[str]) -> dict[str, float]:
    import chardet  # slow to import, and seldom needed

    found = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample),
        compat_names=False,
        include_encodings=encodings,
        no_match_encoding=None,
    )
    return {each["encoding"]: each["confidence"] for each in found if each["encoding"]}


def _is_disguised_gbk(words: list[bytes]) -> bool:
    """Short GBK names can be valid UTF-8, with letters that hardly occur: 图片 is also ͼƬ."""
    sample = b"".join(word + b" " for word in words if not _stays_utf8(word, "gb18030"))
    is_odd = _RARE_LETTER.search(sample.decode()) and "\ufffd" not in sample.decode("gb2312", "replace")
    return bool(is_odd) and _confidences(sample, ["gb18030"]).get("gb18030", 0) > 0.01


def _foreign_words(texts: Iterable[bytes]) -> list[bytes]:
    return sorted({word for text in texts if not text.isascii() for word in _FOREIGN_WORD.findall(text)})


def _stays_utf8(word: bytes, among: str) -> bool:
    """Double-byte code pages pass for UTF-8's characters of two bytes (猫 is also è), but hardly for longer ones."""
    return word.isascii() or (_is_utf8(word) and (among not in _DOUBLE_BYTE or max(word) >= 0xE0))


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content

"""Turns a process's raw output into lines fit for a log."""

import codecs
import re
from collections.abc import Iterable

from trainshed_proto.limits import LOG_LINE_CHARACTERS
from trainshed_proto.masks import SECRET_MASK, parts_to_mask

_UNFINISHED_LINE_SECONDS = 5
_SCREEN_LINES = 200
_CURSOR_UP = "\x1b[A"
# Other ways back to the line's start: erasing it, going to column 1 or far left, or restoring the cursor.
_LINE_START = re.compile(r"\x1b(?:\[[01]?G|\[2K|\[[1-9]\d{1,3}D|\[u|8)|\r\x1b\[0?K")
# How a display of several lines goes back to redraw them: up some lines, or to the screen's top. tqdm's way is apart.
_LINES_BACK = re.compile(r"\x1b\[(?:(\d{1,3})[AF]|F|(H|1;1H))(?:\x1b\[[0-3]?J)*")
_UP_TO_ERASE = re.compile(r"\x1b\[A(?=\x1b\[[0-2]?[JK])")
_OUTER_BAR = re.compile(r"(?!.*100%).*\[\d+:[\d:]+[<,][^\[]*\] *")  # tqdm's, while it is not full


class LogLines:
    """Masks secrets, replaces bytes that are not UTF-8, and keeps one frame of a progress bar in five seconds."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted({part for secret in secrets for part in parts_to_mask(secret)}, key=len, reverse=True)
        self._secret_pattern = re.compile("|".join(map(re.escape, self._secrets)))
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="backslashreplace")
        self._unfinished = ""
        self._due: float | None = None
        self._last_frame = ""
        self._next_nested_frame = 0.0
        self._stepping_down = False
        self._display: list[str] = []  # redrawn lines, held back since the next frame may replace them
        self._display_due = 0.0
        self._lines_to_redraw = 0
        self._lines_from_top: int | None = None

    def feed(self, data: bytes, now: float) -> str:
        """The lines that are ready, each with its newline. Call it with no data too, as time passes."""
        text = self._unfinished + self._decoder.decode(data).replace("\b", "").replace("\0", "\\x00")
        lines, start = "", 0
        if "\x1b" in text:
            text = _LINE_START.sub("\r", _UP_TO_ERASE.sub("\x1b[1A", text))
            for move in _LINES_BACK.finditer(text):
                lines += self._take_finished(text[start : move.start()], now)
                self._go_back(move)
                start = move.end()
        lines += self._take_finished("\r" * bool(start) + text[start:], now)
        last = self._unfinished_line(now)
        if last or now >= self._display_due:
            lines += self._release_display()
            self._display_due = now + _UNFINISHED_LINE_SECONDS
        return self._fold(lines + last)

    def close(self) -> str:
        rest = self._mask(_last_frame(self._unfinished + self._decoder.decode(b"", final=True))).replace(_CURSOR_UP, "")
        self._unfinished = ""
        return self._fold(self._release_display() + (f"{rest}\n" if rest else ""))

    def _take_finished(self, text: str, now: float) -> str:
        whole, newline, self._unfinished = text.rpartition("\n")
        if not newline:
            return ""
        self._due, lines = None, self._finished_lines(whole + newline, now)
        if self._lines_from_top is not None:
            self._lines_from_top += lines.count("\n")
        *redrawn, further = lines.split("\n", self._lines_to_redraw)
        self._display += redrawn
        self._lines_to_redraw -= len(redrawn)
        return self._release_display() + further if further else ""

    def _go_back(self, move: re.Match[str]) -> None:
        count = int(move[1] or 1)
        if move[2]:
            count, self._lines_from_top = min(self._lines_from_top or 0, _SCREEN_LINES), 0
        del self._display[max(0, len(self._display) - count) :]
        self._lines_to_redraw = min(self._lines_to_redraw + count, _SCREEN_LINES)

    def _release_display(self) -> str:
        lines, self._display = self._display, []
        return "".join(f"{line}\n" for line in lines)

    def _finished_lines(self, text: str, now: float) -> str:
        if "\r" not in text and not self._stepping_down:
            return self._mask(text)
        kept = []
        for line in text.split("\n")[:-1]:
            if not line and self._stepping_down:
                continue
            frame = _last_frame(line.replace(_CURSOR_UP, ""))
            # To draw a nested bar, tqdm steps down with newlines, from that bar's last frame or the outer one's.
            self._stepping_down = line.endswith(_CURSOR_UP) or (
                self._next_nested_frame > 0 and "\r" in line[:-1] and bool(_OUTER_BAR.fullmatch(frame))
            )
            if self._stepping_down:
                if now < self._next_nested_frame or not frame.strip():
                    continue
                self._next_nested_frame = now + _UNFINISHED_LINE_SECONDS
            kept.append(frame + "\n")
        return self._mask("".join(kept))

    def _unfinished_line(self, now: float) -> str:
        if not self._unfinished:
            return ""
        redrawn = "\r" in self._unfinished
        frame = _last_frame(self._unfinished)
        if redrawn:
            self._unfinished = "\r" + frame + ("\r" if self._unfinished.endswith("\r") else "")
        if self._due is None:
            self._due = now + _UNFINISHED_LINE_SECONDS
        overlong = len(frame) > LOG_LINE_CHARACTERS
        if now < self._due and not overlong:
            return ""
        self._due = None
        shown, held = self._hold_back_secret(frame)
        shown = self._mask(shown).replace(_CURSOR_UP, "")
        if overlong or not redrawn:
            self._unfinished = held
        elif shown == self._last_frame:
            return ""
        self._last_frame = shown
        return f"{shown}\n" if shown else ""

    def _mask(self, text: str) -> str:
        return self._secret_pattern.sub(SECRET_MASK, text) if self._secrets else text

    def _hold_back_secret(self, text: str) -> tuple[str, str]:
        """Split off an ending that the next bytes could complete to a secret."""
        if not self._secrets:
            return text, ""
        inside = {at for found in self._secret_pattern.finditer(text) for at in range(found.start() + 1, found.end())}
        for start in range(max(0, len(text) - len(self._secrets[0])), len(text)):
            ending = text[start:]
            if start not in inside and any(secret != ending and secret.startswith(ending) for secret in self._secrets):
                return text[:start], text[start:]
        return text, ""

    @staticmethod
    def _fold(text: str) -> str:
        width = LOG_LINE_CHARACTERS
        if len(text) <= width or max(map(len, lines := text.split("\n"))) <= width:
            return text
        return "\n".join(line[start : start + width] for line in lines for start in range(0, len(line) or 1, width))


def _last_frame(line: str) -> str:
    return line.rstrip("\r").rpartition("\r")[2]

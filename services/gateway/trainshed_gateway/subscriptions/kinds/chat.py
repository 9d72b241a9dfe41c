"""What the chat services have in common."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from trainshed_gateway.subscriptions.kinds.kind import Answer, judge_status
from trainshed_gateway.subscriptions.outcomes import Outcome

_CUT = "…"


def as_json(document: object) -> bytes:
    return json.dumps(document, ensure_ascii=False).encode()  # escapes would count against the size limits


def shortened(text: str, most_bytes: int) -> str:
    if len(data := text.encode()) <= most_bytes:
        return text
    return data[: most_bytes - len(_CUT.encode())].decode(errors="ignore") + _CUT


def without_tags(text: str) -> str:
    """For services that read `<...>` as a mention or a link, and have no escape. It looks the same."""
    return text.replace("<", "<\N{ZERO WIDTH SPACE}")


def judge_chat_status(answer: Answer) -> Outcome:
    """Judge a chat service's status. Most 4xx are final: unlike a user's own receiver, it will not be mended."""
    return replace(judge_status(answer), final=400 <= answer.status < 500 and answer.status not in (408, 429))


@dataclass(frozen=True)
class CodeInBody:
    """Judges the answers of a service that reports its errors with the status 200."""

    service: str
    code_key: str
    message_key: str
    backoffs: Mapping[int, float]  # the codes of passing errors, each with the seconds to wait

    def __call__(self, answer: Answer) -> Outcome:
        by_status = judge_chat_status(answer)
        try:
            document = json.loads(answer.text)
            code, message = int(document[self.code_key]), document.get(self.message_key, "")
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            stranger = f"It did not answer as {self.service} does. Check the URL. It said: {answer.text}"
            return by_status if by_status.error else Outcome(answer.status, stranger)
        if code == 0:
            return by_status
        error = f"{self.service} refused it with code {code}: {message}"
        if code in self.backoffs:
            return Outcome(answer.status, error, backoff_seconds=self.backoffs[code])
        return replace(by_status, error=error, final=by_status.final or by_status.error is None)

"""DingTalk's custom robots."""

import base64
import hmac

from trainshed_gateway.subscriptions.kinds.chat import CodeInBody, as_json, shortened
from trainshed_gateway.subscriptions.kinds.kind import HttpKind, Notice, Post, Secrets

_TEXT_BYTES = 8000  # JSON may double it, and a message may have 20,000
_BACKOFFS = {-1: 5, 130101: 600, 410100: 600}  # busy; and too fast, which silences a robot for ten minutes


def _compose(notice: Notice, secrets: Secrets) -> Post:
    # A text message has no markup, and mentions only those whom its `at` lists.
    body = as_json({"msgtype": "text", "text": {"content": shortened(notice.text, _TEXT_BYTES)}})
    if not secrets.secret:
        return Post(body)
    timestamp = int(notice.time.timestamp() * 1000)
    digest = hmac.digest(secrets.secret.encode(), f"{timestamp}\n{secrets.secret}".encode(), "sha256")
    return Post(body, query={"timestamp": timestamp, "sign": base64.b64encode(digest).decode()})


DINGTALK = HttpKind(_compose, CodeInBody("DingTalk", "errcode", "errmsg", _BACKOFFS), signs=True, pace_seconds=3.1)

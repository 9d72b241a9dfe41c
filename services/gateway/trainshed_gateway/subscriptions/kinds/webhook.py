"""Standard Webhooks, with symmetric signatures."""

import base64
import hmac
import json
import os

from trainshed_gateway.subscriptions.kinds.kind import HttpKind, Notice, Post, Secrets, judge_status

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(os.urandom(32)).decode()


def is_secret(text: str) -> bool:
    try:
        return text.startswith(_PREFIX) and 24 <= len(_key(text)) <= 64
    except ValueError:
        return False


def _key(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix(_PREFIX), validate=True)


def _compose(notice: Notice, secrets: Secrets) -> Post:
    event, timestamp = notice.event.model_dump(mode="json"), str(int(notice.time.timestamp()))
    body = json.dumps(event | {"timestamp": event["time"]}).encode()  # the standard's name for it
    former = secrets.former_secret if secrets.former_until and notice.time < secrets.former_until else None
    signed = f"{notice.event.id}.{timestamp}.".encode() + body
    digests = (hmac.digest(_key(secret), signed, "sha256") for secret in (secrets.secret, former) if secret)
    signature = " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)
    return Post(body, {"webhook-id": notice.event.id, "webhook-timestamp": timestamp, "webhook-signature": signature})


WEBHOOK = HttpKind(_compose, judge_status, signs=True)

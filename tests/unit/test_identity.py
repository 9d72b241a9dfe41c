"""The tokens that carry a caller from the gateway to the services."""

import time

import pytest
from pydantic import SecretStr

from trainshed_proto.errors import UnauthorizedError
from trainshed_shared.identity import INTERNAL, Caller, Signer

ANN = Caller("ann", read_only=True)


def test_a_token_that_was_accepted_before_still_expires(monkeypatch):
    signer = Signer(SecretStr("k" * 32))
    token = signer.sign(ANN)
    assert signer.verify(token) == ANN
    later = time.time() + Signer.LIFETIME_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(UnauthorizedError):
        signer.verify(token)
    assert signer.verify(signer.sign(ANN)) == ANN


def test_a_token_that_was_accepted_before_opens_no_other_audience_or_key():
    signer = Signer(SecretStr("k" * 32))
    token = signer.sign(ANN)
    assert signer.verify(token) == ANN
    with pytest.raises(UnauthorizedError):
        signer.verify(token, INTERNAL)
    with pytest.raises(UnauthorizedError):
        Signer(SecretStr("j" * 32)).verify(token)

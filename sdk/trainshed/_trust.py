"""How the client comes to trust a server whose certificate its system does not know."""

import re
from pathlib import Path

import httpx

from trainshed_proto.errors import BadInputError, TrainshedError, UnavailableError
from trainshed_proto.trust import AUTHORITY_PATH, FINGERPRINT, Trust, certificate_fault


def obtain_trust(url: str, ca: str | Path, *, by_proxy: bool = True) -> Trust:
    """`ca` is a PEM file, or the fingerprint of the one that the server offers."""
    if not str(ca).startswith("sha256:"):
        try:
            return Trust.read(ca)
        except ValueError as error:
            raise BadInputError(str(error)) from None
    if not re.fullmatch(FINGERPRINT, str(ca)):
        raise BadInputError(f"`{ca}` is not a fingerprint, which has 64 digits after `sha256:`. Copy it again.")
    try:
        # Unverified, and so with no credential. It is the fingerprint that vouches for the answer.
        offered = Trust(httpx.get(url + AUTHORITY_PATH, verify=False, trust_env=by_proxy, timeout=10).text)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise UnavailableError(f"Cannot reach Trainshed at {url} ({str(error) or type(error).__name__}).") from None
    if offered.fingerprint != ca:
        raise TrainshedError(
            f"{url} does not offer the certificate authority that was expected, so nothing was sent to it. "
            "Check the address, or give the authority's file with --ca.",
            code="untrusted_certificate",
        )
    return offered


def refuse_if_untrusted(url: str, error: Exception, mend: str) -> None:
    """Raise a final error if a certificate caused this one. Unlike an outage, that is not worth a retry."""
    if fault := certificate_fault(error):
        mend = "Use the name that it is for." if "mismatch" in fault else mend
        raise TrainshedError(f"The certificate of {url} is refused: {fault}. {mend}", code="untrusted_certificate")

"""Tells credentials by their names."""

import re

_CREDENTIAL_FILE = re.compile(
    r"(\A|/)("
    r"\.env(\.(?!example\Z|sample\Z|template\Z)[^/]+)?|\.envrc|[._]netrc|\.pgpass|\.pypirc|\.git-credentials"
    r"|id_(rsa|dsa|ecdsa|ed25519)|[^/]+\.(pem|key|p12|pfx)|kaggle\.json|\.aws/credentials|\.ssh/.+"
    r")\Z"
)


def is_credential_file(path: str) -> bool:
    return _CREDENTIAL_FILE.search(path) is not None

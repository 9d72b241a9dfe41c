"""Which variables and files are plainly credentials."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from trainshed_proto.files import archive_kind, is_other_archive
from trainshed_proto.index_logins import without_logins
from trainshed_proto.masks import SECRET_MASK
from trainshed_proto.units import listed

_SHORTEST_KEY = 16  # which spares `EOS_TOKEN=</s>` and `SORT_KEY=loss`
_PASSWORD_IN_URL = re.compile(r'://[^\s/:"]{0,256}:(?!\$\{\w+\}@)[^\s/@"]{1,4096}@')  # but not a ${VARIABLE}
# Hugging Face's, GitHub's and our own. Only these have a form that no other text is likely to have.
_TOKEN = re.compile(r"(?a)\b(hf_[A-Za-z0-9]{34}|gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{82}|ts_[0-9a-f]{48})\b")
_CREDENTIAL_FILE = re.compile(
    r"(\A|/)("
    r"\.env([._-](?![^/]*(example|sample|template|dist|schema))[^/]+)?|(?!(example|sample|template)\.)[^/]+\.env"
    r"|\.envrc|[._]netrc|\.pgpass|\.my\.cnf|\.pypirc|\.npmrc|\.git-credentials|\.s3cfg|\.boto|\.vault-token"
    r"|kaggle\.json|rclone\.conf|application_default_credentials\.json|client_secrets?(_[^/]+)?\.json"
    r"|\.?credentials(\.(json|ya?ml|ini|toml))?|\.?secrets\.(json|ya?ml|ini|toml)"
    r"|\.docker/config\.json|\.kube/config|\.?huggingface/token|stored_tokens"
    r"|id_(rsa|dsa|ecdsa|ed25519)([_-][^/.]+)?|\.ssh/(?!(known_hosts|authorized_keys|config|[^/]+\.pub)\Z)[^/]+"
    r"|[^/]+\.(p12|pfx|ppk|jks|keytab)"
    r"|(?![^/]*pub)([^/]+[._-])?((private|priv|secret|server|client|tls|ssl|ssh|api)\.key|(priv(ate)?|key)(key)?\.pem)"
    r")\Z",
    re.IGNORECASE,
)


def is_credential_file(path: str) -> bool:
    """By the name alone. Most `.pem` and `.key` names do not tell, since certificates and data have them too."""
    return _CREDENTIAL_FILE.search(path) is not None


def holds_a_token(text: str) -> bool:
    return _TOKEN.search(text) is not None


def is_credential_name(name: str) -> bool:
    return "PASSWORD" in name.upper() or name.upper().endswith(("_KEY", "_TOKEN", "_SECRET"))


def is_credential_variable(name: str, value: str) -> bool:
    is_long_enough = len(value) >= _SHORTEST_KEY or "PASSWORD" in name.upper()
    is_named_so = is_credential_name(name) and is_long_enough and value != SECRET_MASK
    return is_named_so or _PASSWORD_IN_URL.search(value) is not None


def credentials_in_env(job_file: Mapping[str, Any]) -> dict[str, str]:
    """The variables under `env` that count as secret. The file need not have been validated."""
    env, plain = job_file.get("env"), job_file.get("plain_env")
    return {
        name: str(value)
        for name, value in (env.items() if isinstance(env, Mapping) else ())
        if is_credential_variable(str(name), str(value)) and not (isinstance(plain, list) and name in plain)
    }


def with_credentials_secret(job_file: Mapping[str, Any]) -> dict[str, Any]:
    """The same job, with the credentials moved from `env`, and from its environment's addresses, to `secret_env`."""
    if isinstance(environment := job_file.get("environment"), Mapping):
        secrets = dict(job_file.get("secret_env", {}))
        if (cleaned := without_logins(environment, secrets)) != environment:
            job_file = {**job_file, "environment": cleaned, "secret_env": secrets}
    if not (credentials := credentials_in_env(job_file)):
        return dict(job_file)
    env = {name: value for name, value in job_file["env"].items() if name not in credentials}
    return {**job_file, "env": env, "secret_env": credentials | job_file.get("secret_env", {})}


def holds_secrets(job_file: Mapping[str, Any]) -> bool:
    environment = job_file.get("environment")
    has_password = isinstance(environment, Mapping) and (
        "password" in environment or without_logins(environment, {}) != environment
    )
    return bool(has_password or job_file.get("secret_env") or credentials_in_env(job_file))


def withheld_files_notice(paths: Collection[str], source: str) -> list[str]:
    """One line, or none if there is no path."""
    rule = " An archive that holds a credential file counts as one. So does one that cannot be searched."
    why = rule if any(archive_kind(path) or is_other_archive(path) for path in paths) else ""
    return [f"Withheld from {source}, as credentials: {listed(map(repr, paths))}.{why}"] if paths else []


def masked(text: str, secrets: Iterable[str]) -> str:
    """Replace each secret with the mask. Masking twice changes nothing, even if a secret is a star."""
    if not (values := list(filter(None, secrets))):
        return text
    between = [text]
    for value in sorted([SECRET_MASK, *values], key=len, reverse=True):  # a pattern of them would take quadratic time
        between = [part for each in between for part in each.split(value)]
    return SECRET_MASK.join(between)

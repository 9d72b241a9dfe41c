"""Argon2 hashes of passwords."""

import asyncio
import unicodedata
from concurrent.futures import ThreadPoolExecutor

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

_HASHER = PasswordHasher()
_THREADS = ThreadPoolExecutor(2, "passwords")  # few, since each takes 64 MiB


async def hash_password(password: str) -> str:
    return await asyncio.wrap_future(_THREADS.submit(_HASHER.hash, _normal(password)))


async def is_right(password: str, hashed: str | None) -> bool:
    """Check a password. It takes as long without a hash, so that the time does not tell who is a user."""
    if hashed is None:
        await hash_password(password)
        return False
    try:
        return await asyncio.wrap_future(_THREADS.submit(_HASHER.verify, hashed, _normal(password)))
    except VerificationError:
        return False


def _normal(password: str) -> str:
    return unicodedata.normalize("NFKC", password)  # keyboards differ in how they spell an accent

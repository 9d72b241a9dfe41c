"""A user's cache of downloaded packages.

A build can write anything to it. So it serves only one user's builds, and what they make serves only that user's jobs.
"""

import contextlib
import hashlib
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from trainshed_runner.core.staging import Staging

PACKAGE_CACHE = ".package-cache"  # steps/packages.py looks for it in the environment's folder


def users_key(kind: str, staging: Staging, variables: Mapping[str, str]) -> str:
    """What was fetched with a login serves only builds that give the same."""
    folders = staging.replica_folders
    sandbox = folders.host.sandbox
    identity = repr([folders.cache_owner, sandbox and sandbox.uid, sorted(variables.items())])
    return f"{kind}-{hashlib.sha256(identity.encode()).hexdigest()[:40]}"


@contextlib.contextmanager
def with_package_cache(staging: Staging, variables: Mapping[str, str], folder: Path) -> Iterator[None]:
    """Move it into the `folder` that is being built, since files can be linked only within one mount.

    A build that finds it taken begins another.
    """
    sandbox = staging.replica_folders.host.sandbox
    key, lent = users_key("wheels", staging, variables), folder / PACKAGE_CACHE
    with contextlib.ExitStack() as lease:
        entry = lease.enter_context(staging.cache.lease(key, lambda _: None, staging.checkpoint, grows=True))
        if not any(_move(each, lent) for each in sorted(entry.iterdir(), reverse=True)):
            lent.mkdir()
            if sandbox:
                sandbox.hand_over(lent)
        try:
            yield
        finally:
            staging.cache.flush(key)
            _move(lent, entry / str(time.time_ns()))
        # Ending the lease measures all that the user has ever installed, which the job need not wait for.
        threading.Thread(target=lease.pop_all().close, daemon=True).start()


def _move(source: Path, target: Path) -> bool:
    """It follows no link, whatever a build has put in the folder's place."""
    try:
        source.rename(target)
    except OSError:
        return False
    return True

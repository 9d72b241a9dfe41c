"""A local stack's servers and keys, for a backup or a restore."""

import contextlib
import os
import shutil
import signal
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainshed._login import STACK_LOGIN_FILE
from trainshed.cli.output import say
from trainshed_deploy.backup.folder import BackupFolder
from trainshed_deploy.backup.servers import Servers
from trainshed_deploy.programs.catalogue import MINIO, POSTGRES
from trainshed_deploy.stack import control
from trainshed_deploy.stack.child import Child
from trainshed_deploy.stack.home import Home, StackConfig
from trainshed_deploy.stack.ports import choose_ports
from trainshed_deploy.stack.postgres import postgres
from trainshed_deploy.stack.servers import minio
from trainshed_deploy.stack.spawn import failure_of, start
from trainshed_proto.errors import BadInputError, ConflictError, NotFoundError
from trainshed_proto.units import format_size
from trainshed_shared.folders import remove_tree, write_private
from trainshed_shared.network import LOOPBACK

# What a restore cannot make anew, and the passwords that the operator's own tools have. No key of a user or a server.
_KEYS: dict[str, Any] = {"secrets_key": True, "authority": True, "passwords": {"prometheus", "reader"}}
_PARTS = ("minio", "postgres", STACK_LOGIN_FILE, "stack.json")
_DRAFT = ".unfinished-restore"  # it is removed unasked, so no folder of the operator's may have its name
_START_SECONDS = 180


@contextlib.contextmanager
def servers_of(home: Home) -> Iterator[Servers]:
    """Yield the servers of a local stack. If it is not running, they run until the block ends."""
    if control.wait_until_ready(home):
        yield Servers.of_stack(home.load())
        return
    if not (home.path / "postgres").exists():
        raise NotFoundError(f"There is no stack in {home.path}. Set TRAINSHED_HOME, or use --external.")
    home.create()
    control.clear_remains(home)
    with home.exclusively(), _data_servers(home) as servers:
        yield servers


@contextlib.contextmanager
def database_of(home: Home, scratch: Path) -> Iterator[StackConfig]:
    """Changes nothing in the home, which may be damaged or another user's. If it is down, a copy of its data runs."""
    config, data, copy = home.load(), home.path / "postgres", Home(scratch)
    if control.running_stack(home):
        yield config
        return
    copy.create()
    if (size := sum(file.stat().st_size for file in data.rglob("*"))) > shutil.disk_usage(scratch).free / 2:
        raise ConflictError(f"There is no room in {scratch} for a copy of its database ({format_size(size)}).")
    shutil.copytree(data, scratch / "postgres")
    config.ports |= choose_ports({"postgres": None}, LOOPBACK)
    with _running(copy, replace(postgres(copy, config, POSTGRES.obtain(say)), stop_signal=signal.SIGQUIT)):
        yield config


def draft_of(home: Home) -> Home:
    return Home(home.path / _DRAFT)


def save_keys(home: Home, folder: BackupFolder) -> None:
    write_private(folder.stack_keys, home.load().model_dump_json(include=_KEYS, indent=2))


@contextlib.contextmanager
def new_stack(home: Home, folder: BackupFolder, *, revoke_access: bool) -> Iterator[Servers]:
    """It is made in a folder of its own, and moves into the home once it is whole."""
    keys, draft = _keys_in(folder), draft_of(home)
    if revoke_access:
        keys.passwords = {}
    if any((home.path / name).exists() for name in (*_PARTS, "nats", "nodes")):
        raise ConflictError(f"{home.path} holds a stack already. Set TRAINSHED_HOME to a new folder.")
    home.create()
    with home.exclusively():
        remove_tree(draft.path)
        try:
            draft.create()
            write_private(draft.path / "stack.json", keys.model_dump_json())
            draft.configure(None)
            with _data_servers(draft) as servers:
                yield servers
            for name in _PARTS:
                (draft.path / name).rename(home.path / name)
        finally:
            remove_tree(draft.path)


def _keys_in(folder: BackupFolder) -> StackConfig:
    if folder.stack_keys.exists():
        try:
            saved = StackConfig.model_validate_json(folder.stack_keys.read_bytes())
            return StackConfig.model_validate(saved.model_dump(include=_KEYS))  # earlier versions saved more
        except ValueError:
            raise folder.damaged(folder.stack_keys) from None
    if key := os.environ.get("TRAINSHED_SECRETS_KEY"):
        return StackConfig(secrets_key=key)
    raise BadInputError("This is a backup of external servers. Set TRAINSHED_SECRETS_KEY as their services had it.")


@contextlib.contextmanager
def _data_servers(home: Home) -> Iterator[Servers]:
    ports = choose_ports({"postgres": None, "minio": None}, LOOPBACK)
    config = home.load().model_copy(update={"listen": LOOPBACK, "tls": None, "ports": ports})
    with (
        _running(home, postgres(home, config, POSTGRES.obtain(say))),
        _running(home, minio(home, config, MINIO.obtain(say))),
    ):
        yield Servers.of_stack(config)


@contextlib.contextmanager
def _running(home: Home, child: Child) -> Iterator[None]:
    deadline = time.monotonic() + _START_SECONDS
    with start(home, child) as process:
        try:
            while not child.is_ready():
                if process.poll() is not None:
                    raise failure_of(home, child.name, f"exited with status {process.returncode}")
                if time.monotonic() > deadline:
                    raise failure_of(home, child.name, f"was not ready after {_START_SECONDS}s")
                time.sleep(0.1)
            yield
        finally:
            process.send_signal(child.stop_signal)

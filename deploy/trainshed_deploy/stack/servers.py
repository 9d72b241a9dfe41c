"""NATS and MinIO."""

import asyncio
import contextlib
import itertools
import json
import logging
import os
import shutil
import time
from pathlib import Path

from nats import errors
from nats.aio.client import Client
from nats.js.errors import NotFoundError

from trainshed_deploy.stack.child import Child, listens
from trainshed_deploy.stack.home import Home, StackConfig
from trainshed_deploy.stack.nats_accounts import accounts, reader_settings
from trainshed_proto.errors import UnavailableError
from trainshed_proto.trust import Trust, client_context
from trainshed_shared.bus import EVENTS_STREAM
from trainshed_shared.folders import write_private
from trainshed_shared.node_accounts import AccessPlan
from trainshed_shared.settings import StoreSettings
from trainshed_shared.store import BlobStore

_ANSWER_SECONDS, _TIDYING_SECONDS = 2, 0.5


def read_access_plan(home: Home) -> AccessPlan:
    try:
        return AccessPlan.model_validate_json(home.access_plan.read_bytes())
    except (FileNotFoundError, ValueError):  # the bridge writes it anew at each start
        return AccessPlan()


def nats(home: Home, config: StackConfig, program: Path) -> Child:
    file = home.run / "nats.conf"
    return Child(
        "nats",
        [str(program), "--config", str(file)],
        is_ready=lambda: listens(config.ports["nats"], config.listen),
        is_working=lambda: asyncio.run(_streams_answer(config)),
        prepare=lambda: write_private(file, _nats_conf(home, config)),
        holds_data=True,
    )


def _nats_conf(home: Home, config: StackConfig) -> str:
    settings = {
        "listen": config.address("nats"),
        "accounts": accounts(config, read_access_plan(home).seeds),
        # Its own limit would be a part of what is free at its start, which on a full disk is nothing.
        "jetstream": {"store_dir": str(home.path / "nats"), "max_file_store": 2**50},
    }
    if config.tls:
        settings["tls"] = dict(zip(("cert_file", "key_file"), map(str, config.tls.generated), strict=True))
    return json.dumps(settings, indent=2, ensure_ascii=False)


async def _streams_answer(config: StackConfig) -> bool:
    """After one write to a full disk, NATS hangs or turns its streams off until it is restarted."""
    tls = client_context(Trust.read(config.tls.authorities)) if config.tls else None
    logging.getLogger("asyncio").addFilter(_is_worth_logging)

    async def ignore(_: Exception) -> None:
        pass

    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            for url in (config.nats_url, reader_settings(config)["reader_admin_nats_url"]):
                async with Client() as client:
                    await client.connect(url, tls=tls, allow_reconnect=False, error_cb=ignore)
                    with contextlib.suppress(NotFoundError):
                        await client.jetstream().stream_info(EVENTS_STREAM)
    except (errors.Error, OSError):
        return False
    return True


def _is_worth_logging(record: logging.LogRecord) -> bool:
    return "eof_received" not in record.getMessage()  # asyncio warns whenever NATS's client closes a TLS connection


def store_settings(config: StackConfig) -> dict[str, str]:
    key = {"s3_access_key": "trainshed", "s3_secret_key": config.passwords["minio"]}
    urls = dict.fromkeys(("s3_url", "s3_client_url"), config.url("minio"))
    return urls | key | {"s3_shares_disk": "true"} | trust_settings(config)


def trust_settings(config: StackConfig) -> dict[str, str]:
    return {"tls_ca": str(config.tls.authorities) if config.tls else ""}  # whatever the user's own client trusts


def minio(home: Home, config: StackConfig, program: Path) -> Child:
    settings = StoreSettings.model_validate(store_settings(config))
    options = ["--quiet", "--no-compat"]  # or it takes an MD5 of each object, only to make its ETag
    options += ["--certs-dir", str(config.tls.folder)] if config.tls else []

    def has_bucket() -> bool:
        if not listens(config.ports["minio"], config.listen):
            return False
        try:
            BlobStore(settings).create_bucket()
        except UnavailableError:
            return False
        return True

    return Child(
        "minio",
        # Relative to the stack's folder: MinIO would expand braces and dots in a full path.
        [str(program), "server", "minio", "--address", config.address("minio"), *options],
        env={
            "HOME": str(home.run),
            "MINIO_ROOT_USER": settings.s3_access_key,
            "MINIO_ROOT_PASSWORD": config.passwords["minio"],
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            "GOGC": "25",  # or its heap doubles during a large transfer
        },
        is_ready=has_bucket,
        tidy=lambda: _empty(home.path / "minio/.minio.sys/tmp/.trash"),
        holds_data=True,
    )


def _empty(trash: Path) -> None:
    """Deleted objects would keep their space for 5 minutes. MinIO's setting for that counts only after the first 5."""
    deadline = time.monotonic() + _TIDYING_SECONDS
    with contextlib.suppress(OSError), os.scandir(trash) as entries:
        for entry in itertools.takewhile(lambda _: time.monotonic() < deadline, entries):
            if entry.is_dir():
                shutil.rmtree(entry, ignore_errors=True)
            else:
                Path(entry).unlink(missing_ok=True)

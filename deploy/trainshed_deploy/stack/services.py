"""Trainshed's own processes. Each is given only the credentials that it needs."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import httpx

from trainshed_deploy.stack.access import access_variables
from trainshed_deploy.stack.child import Child, listens
from trainshed_deploy.stack.forks import python
from trainshed_deploy.stack.home import Home, StackConfig
from trainshed_deploy.stack.nats_accounts import reader_settings
from trainshed_deploy.stack.ray_cluster import HEAD, RayCluster
from trainshed_deploy.stack.servers import store_settings, trust_settings
from trainshed_deploy.stack.viewers import origin_settings
from trainshed_runner.core.host import network_variables
from trainshed_shared.disks import is_too_full_for_jobs
from trainshed_shared.network import LOOPBACK


def services(
    home: Home, config: StackConfig, ray: RayCluster, nodes: dict[str, Path], viz: dict[str, str]
) -> list[Child]:
    signing, bus, store = ({"signing_key": config.signing_key}, {"nats_url": config.nats_url}, store_settings(config))
    urls = {f"{name}_url": config.url(name) for name in ("scheduler", "registry", "metrics", "viz")}
    vault = {"secrets_key": config.secrets_key}
    jobs = {"database_url": config.database_url("scheduler")} | vault
    accounts = {"s3_node_users": "true", "access_plan": str(home.access_plan), "own_nodes": json.dumps(list(nodes))}
    origin = origin_settings(config.ports["viewers"])
    if config.listen != LOOPBACK:  # or a link that this machine asks for would name loopback
        origin.setdefault("viewer_url", config.public_url("viewers"))
    settings = {
        "scheduler": signing | bus | store | urls | jobs,
        "registry": signing | bus | store | vault | {"database_url": config.database_url("registry")},
        "metrics": signing | bus | store | urls | {"database_url": config.database_url("metrics")},
        "viz": signing | store | urls | viz,
        "gateway": signing
        | bus
        | urls
        | origin
        | vault
        | reader_settings(config)
        | {"stream_host": config.listen}
        | {"database_url": config.database_url("gateway"), "admin_token": config.admin_token},
    }
    as_admin = {"Authorization": f"Bearer {config.admin_token}"}
    http = httpx.Client(trust_env=False, timeout=5, headers=as_admin, verify=False)  # it asks on loopback, without TLS
    # The registry reaches out for the git hosts and images that jobs name, and the gateway for subscriptions.
    more = {"registry": network_variables(), "gateway": access_variables(config)}
    children = [
        *(_web_service(name, config, _variables(own) | more.get(name, {}), http) for name, own in settings.items()),
        Child(
            "leader",
            python("trainshed_scheduler.leader"),
            _variables({"database_url": jobs["database_url"]}),
            after=("postgres",),
        ),
        Child(
            "bridge",
            python("trainshed_scheduler.bridge"),
            _variables(jobs | bus | store | accounts | ray.settings) | {"TMPDIR": str(ray.temp_dir)},
            is_ready=partial(_nodes_have_reported, http, config, nodes, datetime.now(UTC)),
            after=("postgres", HEAD),
            restarts_with=HEAD,
        ),
    ]
    telemetry = {name: value for name, value in os.environ.items() if name.startswith("OTEL_") and value}
    telemetry["TRAINSHED_PROMETHEUS_TOKEN"] = config.passwords["prometheus"]
    return [replace(child, env={**child.env, **telemetry}) for child in children]


def _web_service(name: str, config: StackConfig, variables: dict[str, str], http: httpx.Client) -> Child:
    listener = {"listen_host": config.host(name), "listen_port": str(config.ports[name]), "shutdown_grace": "2s"}
    if config.tls and name == "gateway":
        listener |= dict(zip(("tls_cert", "tls_key"), map(str, config.tls.public), strict=True))
    return Child(
        name,
        python("trainshed_deploy.stack.web", name),
        variables | _variables(listener | trust_settings(config)),
        is_ready=lambda: _get(http, config, name, "/readyz") is not None,
        after=("postgres", "nats"),
    )


def _variables(settings: dict[str, str]) -> dict[str, str]:
    return {f"TRAINSHED_{name.upper()}": value for name, value in settings.items()}


def _get(http: httpx.Client, config: StackConfig, service: str, path: str) -> httpx.Response | None:
    try:
        port = config.ports[service]
        return http.get(f"http://{LOOPBACK}:{port}{path}").raise_for_status() if listens(port) else None
    except httpx.HTTPError:
        return None


def _nodes_have_reported(http: httpx.Client, config: StackConfig, folders: dict[str, Path], since: datetime) -> bool:
    """A node whose disk is full is not waited for, as it is ready only after something has been deleted."""
    names = {name for name, folder in folders.items() if not is_too_full_for_jobs(folder)}
    response = _get(http, config, "gateway", "/api/v1/nodes?limit=1000")
    nodes = response.json()["items"] if response else []
    return names <= {
        node["name"] for node in nodes if node["ready"] and datetime.fromisoformat(node["seen_at"]) > since
    }

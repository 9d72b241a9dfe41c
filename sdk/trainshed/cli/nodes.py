"""`trainshed node`"""

from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli import maintenance
from trainshed.cli.common import AsJson, Count, Sort, Timeout, as_asked, connect, group
from trainshed.cli.output import pairs, print_json, say, show_fields, show_result, show_table
from trainshed.cli.rotations import await_revocation
from trainshed_proto.units import format_size

if TYPE_CHECKING:
    from trainshed import Node

app = group("See the machines that run jobs, add one, and take one out of service.")
app.add_typer(maintenance.app, name="maintenance")


@app.command("list")
def list_nodes(sort: Sort = None, count: Count = False, as_json: AsJson = False) -> None:
    """List nodes, their capacity, and who holds their devices."""
    show_table(
        as_asked(connect().nodes.list(), sort, count),
        as_json,
        {
            "NAME": lambda node: node.name,
            "CLUSTER": lambda node: node.cluster,
            "ADDRESS": lambda node: node.address,
            "STATE": _state,
            "JOBS": lambda node: node.jobs,
            "ARCH": lambda node: node.arch,
            "CPU": lambda node: f"{node.cpu:g}",
            "MEMORY": lambda node: format_size(node.memory),
            "DISK": lambda node: format_size(node.disk),
            "DEVICES": _devices,
            "LABELS": lambda node: pairs(node.labels),
            "HELD BY": lambda node: "; ".join(_holders(node)),
        },
        "No node has reported yet.",
    )


@app.command()
def get(name: str, as_json: AsJson = False) -> None:
    """Show one node."""
    node = connect().nodes.get(name)
    if as_json:
        return print_json(node)
    return show_fields(
        {
            "Name": node.name,
            "Cluster": node.cluster,
            "Address": node.address,
            "State": _state(node),
            "Why cordoned": node.cordon_reason,
            "Maintenance": list(map(maintenance.in_words, node.maintenance)),
            "Version": node.version,
            "Last seen": node.seen_at,
            "Jobs": node.jobs,
            "Arch": node.arch,
            "CPU": f"{node.cpu:g}",
            "Memory": format_size(node.memory),
            "Disk": format_size(node.disk),
            "Devices": _devices(node),
            "Held by": _holders(node),
            "Labels": pairs(node.labels),
            "Sandbox": node.sandbox,
            "Private networks": node.private_networks,
            "Firewall": node.firewall,
            "Changes users": node.changes_users,
            "Limits": node.limits,
        }
    )


def _state(node: "Node") -> str:
    cordon = ", cordoned for a fault" if node.cordon_reason else ", cordoned" if node.cordoned else ""
    cordon += ", in maintenance" * node.in_maintenance + ", draining" * node.draining
    if node.wrong_version:
        return f"not ready: its Trainshed {node.version} is not the stack's{cordon}"
    return ("ready" if node.ready else "not ready") + cordon


def _devices(node: "Node") -> str:
    count, kind = (node.gpu, "GPU") if node.gpu else (node.npu, "NPU")
    return f"{count} {kind} {node.gpu_type or node.npu_type or ''}".strip() if count else ""


def _holders(node: "Node") -> list[str]:
    devices: dict[str, list[str]] = {}
    for holder in node.holders:
        who = f"{holder.job_id} ({holder.owner})" if holder.job_id else "a job that you cannot see"
        devices.setdefault(who, []).append(f"{holder.device}" + (f" ({holder.share:.0%})" if holder.share < 1 else ""))
    return [f"{','.join(held)}: {who}" for who, held in devices.items()]


@app.command()
def cordon(name: str, as_json: AsJson = False) -> None:
    """Keep new jobs off a node. Those that it has run on."""
    show_result(connect().nodes.cordon(name), as_json, f"Node {name} takes no new job.")


@app.command()
def uncordon(name: str, as_json: AsJson = False) -> None:
    """Let a node take jobs again."""
    show_result(connect().nodes.uncordon(name), as_json, f"Node {name} takes jobs again.")


@app.command()
def drain(
    name: str,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Cordon a node, and wait until its jobs have ended by themselves."""
    nodes = connect().nodes
    if jobs := nodes.cordon(name).jobs:
        say(f"Node {name} takes no new job. Waiting for the {jobs} that it has.")
    show_result(nodes.drain(name, timeout=timeout), as_json, f"Node {name} is empty, and takes no new job.")


@app.command()
def token(
    expires_in: Annotated[str, typer.Option(metavar="DURATION", help="Up to 30d.")] = "1h",
    cluster: Annotated[str, typer.Option(help="The one that machines will join.")] = "default",
    revoke_all: Annotated[bool, typer.Option("--revoke-all", help="Make none, and end all that were made.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a token with which machines can join."""
    nodes = connect().nodes
    if revoke_all:
        nodes.revoke_tokens()
        return show_result({"revoked": True}, as_json, "No join token is valid now. Machines that have joined stay.")
    created = nodes.create_token(cluster=cluster, expires_in=expires_in)
    show_result(created, as_json, created.token)
    until = f"{created.expires_at.astimezone():%Y-%m-%d %H:%M}"
    return say(f"Until {until}, run `trainshed node join URL` on each machine, and paste this token.")


@app.command()
def remove(
    name: str,
    force: Annotated[
        bool, typer.Option("--force", help="End its jobs as lost. Make sure first that it is off.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Take a node out for good, and revoke its credentials. One that has joined stops itself."""
    client = connect()
    client.nodes.remove(name, force=force)
    show_result({"removed": name}, as_json, f"Node {name} has been removed.")
    await_revocation(client, f"node {name}")

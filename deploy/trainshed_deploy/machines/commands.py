"""The `trainshed node` commands that act on this machine. Each imports what it needs when it runs."""

import os
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli.common import AsJson, group
from trainshed.cli.output import print_json, say
from trainshed.cli.secret_input import read_secret

if TYPE_CHECKING:
    from trainshed_deploy.stack.home import Home

app = group()

Data = Annotated[Path | None, typer.Option(metavar="DIR", help="The node's own folder. Else TRAINSHED_HOME/node.")]
KeepJobs = Annotated[bool, typer.Option("--keep-jobs", help="Leave jobs running. The next start adopts them.")]
Now = Annotated[bool, typer.Option("--now", help="Kill this machine's jobs at once.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before ending jobs.")]
Systemd = Annotated[
    bool | None,
    typer.Option("--systemd/--no-systemd", help="Install or remove the unit that starts it after a reboot. Detaches."),
]


@app.command()
def join(
    url: Annotated[str, typer.Argument(help="The stack's address, like https://10.0.0.5:8470.")],
    data: Data = None,
    name: Annotated[str | None, typer.Option(help="Else this machine's host name.")] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Repeatable.")] = None,
    address: Annotated[str | None, typer.Option(help="Where other nodes reach it. Else that facing the stack.")] = None,
    offer: Annotated[
        str | None, typer.Option(metavar="cpu=8,memory=16Gi", help="Declare its capacity, as for `up --node`.")
    ] = None,
    cache_size: Annotated[
        str | None, typer.Option(metavar="100Gi", help="The bound of its cache. Else a fifth of the disk.")
    ] = None,
    ca: Annotated[
        str | None, typer.Option(metavar="FILE", help="The authority of its certificate. Else the token names it.")
    ] = None,
    no_sandbox: Annotated[bool, typer.Option("--no-sandbox", help="Run jobs unconfined. For a single user.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add this machine to a stack. The token is taken from TRAINSHED_JOIN_TOKEN, a pipe or a prompt."""
    home = _home(data)
    from trainshed._login import normal_url
    from trainshed_deploy.machines import lifecycle
    from trainshed_deploy.machines.membership import Membership
    from trainshed_deploy.programs.sandbox_trial import NO_SANDBOX_WARNING
    from trainshed_deploy.stack.choices import recall_variables
    from trainshed_deploy.stack.options import parse_cache_size, parse_labels, parse_name, parse_own_address
    from trainshed_proto.nodes import node_name_from

    membership = Membership(
        url=normal_url(url),
        name=node_name_from(socket.gethostname()) if name is None else parse_name(name),
        address=address and parse_own_address("--address", address),
        labels=parse_labels(label or []),
        declared=offer,
        sandbox=not no_sandbox,
        cache_bytes=parse_cache_size(cache_size),
        variables=recall_variables({}, ()),
    )
    lifecycle.require_unused(home)
    if no_sandbox:
        say(NO_SANDBOX_WARNING)
    token = os.environ.pop("TRAINSHED_JOIN_TOKEN", "").strip() or read_secret("Token")
    joined = lifecycle.join(home, membership, token, ca)
    if as_json:
        print_json(joined)


@app.command()
def start(
    data: Data = None,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return once it takes jobs.")] = False,
    forget: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Drop a remembered variable. Repeatable.")
    ] = None,
    systemd: Systemd = None,
) -> None:
    """Start this machine's node again, as after a reboot. It needs no token."""
    home = _home(data)
    from trainshed_deploy.machines import lifecycle

    lifecycle.start(home, detach=detach, forget=forget or [], systemd=systemd)


@app.command()
def stop(data: Data = None, keep_jobs: KeepJobs = False, now: Now = False, yes: Yes = False) -> None:
    """Stop this machine's node. Its jobs first get their grace period, and are saved. It stays a member."""
    home = _home(data)
    from trainshed_deploy.machines import lifecycle

    lifecycle.stop(home, keep_jobs=keep_jobs, now=now, yes=yes)


@app.command()
def leave(
    data: Data = None,
    force: Annotated[bool, typer.Option("--force", help="Even if it has jobs, or the stack does not answer.")] = False,
) -> None:
    """Take this machine out of its stack for good."""
    home = _home(data)
    from trainshed_deploy.machines import lifecycle

    lifecycle.leave(home, force=force)


def _home(data: Path | None) -> "Home":
    from trainshed._login import stack_home
    from trainshed_deploy.requirements import require_server

    require_server()
    from trainshed_deploy.stack.home import Home

    return Home(data.expanduser().absolute() if data else stack_home() / "node")

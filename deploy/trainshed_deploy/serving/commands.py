"""The commands of a split deployment. Each imports what it needs when it runs."""

from typing import Annotated

import typer

from trainshed.cli.common import group
from trainshed_deploy.quick_imports import without_collecting
from trainshed_deploy.serving.parts import PartName

app = group()


@app.command()
def serve(
    name: Annotated[PartName, typer.Argument(help="The part to run.")],
    check: Annotated[bool, typer.Option("--check", help="Only try its settings and its servers.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print what --check finds as JSON.")] = False,
) -> None:
    """Run one part of Trainshed, against the servers that TRAINSHED_* variables name."""
    from trainshed_deploy.requirements import require_server

    require_server()
    with without_collecting():
        from trainshed_deploy.serving import launcher

    if as_json and not check:
        raise typer.BadParameter("It goes with --check.", param_hint="--json")
    if check:
        raise typer.Exit(not launcher.check(name, as_json))
    launcher.serve(name)


@app.command()
def credentials(
    hosts: Annotated[list[str], typer.Argument(help="The names and addresses by which users reach the gateway.")],
) -> None:
    """Print new passwords, keys and certificates, as the .env file of Trainshed's Compose file."""
    from trainshed_deploy.requirements import require_server

    require_server()
    from trainshed_deploy.serving.credentials import as_env_file, new_credentials

    print(as_env_file(new_credentials(hosts)), end="")

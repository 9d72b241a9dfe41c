"""The options with which an administrator shares a storage or a git host's token."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from trainshed_proto.git import GitHost
    from trainshed_proto.storages import Storage

Users = Annotated[list[str] | None, typer.Option("--user", metavar="NAME", help="Who may use it. Repeatable.")]
Everyone = Annotated[bool, typer.Option("--everyone", help="Let every user use it.")]
AdminsOnly = Annotated[bool, typer.Option("--admins-only", help="Take it from all other users.")]


def require_one(users: list[str] | None, everyone: bool, admins_only: bool) -> None:
    if bool(users) + everyone + admins_only != 1:
        raise typer.BadParameter("Give one of --user, --everyone and --admins-only.")


def who(shared: "Storage | GitHost") -> str:
    return "everyone" if shared.everyone else ", ".join(["administrators", *shared.users])

"""The command line. Commands import what they need when they run, so that `--help` stays quick."""

import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from trainshed._startup import tune_interpreter
from trainshed.cli import startup
from trainshed.cli.common import group

# The modules of each group's commands, in the order of the help. They are imported until the typed one is found.
_GROUPS = {
    "": ("submit", "access:login_app", "compat", "selftest", "compare"),
    "job": (
        *("jobs", "job_changes", "waiting_line", "findings", "job_files", "job_library"),
        *("runs:job_app", "shells", "pages:job_app", "visibility:job_app"),
    ),
    "workspace": ("workspaces", "pages:workspace_app"),
    "dataset": ("datasets", "visibility:dataset_app"),
    "model": ("models", "runs:model_app", "visibility:model_app"),
    "environment": ("environments",),
    "storage": ("storages",),
    "git-host": ("git_hosts",),
    "mapping": ("mappings",),
    "sweep": ("sweeps",),
    "ide": ("ide",),
    "pipeline": ("pipelines",),
    "schedule": ("schedules",),
    "viz": ("viewers",),
    "queue": ("queues",),
    "device": ("usage:device_app",),
    "store": ("usage:store_app",),
    "flavor": ("flavors",),
    "project": ("projects",),
    "node": ("nodes",),
    "cluster": ("clusters",),
    "rotation": ("rotations",),
    "retention": ("retention",),
    "event": ("events",),
    "subscription": ("subscriptions", "deliveries", "receivers:network_app"),
    "mail-server": ("receivers:mail_app",),
    "user": ("users",),
    "key": ("keys",),
    "audit": ("audit",),
}


def build_app(words: Sequence[str] = ()) -> typer.Typer:
    """If the `words` name a command, the others are left out."""
    app = group("Train models on the machines that your team shares. Try `trainshed demo`.")

    @app.callback()
    def root(
        _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
    ) -> None:
        pass

    for name in sorted(_GROUPS, key=lambda name: name not in words[:1]):
        holder = app
        for commands in map(_load, _GROUPS[name]):
            if name and holder is app:
                app.add_typer(holder := commands, name=name)
            else:
                holder.add_typer(commands)
            if startup.narrow(app, words):
                return app
    _add_extensions(app)
    return app


def _load(part: str) -> typer.Typer:
    module, _, name = part.partition(":")
    commands: typer.Typer = getattr(import_module(f"trainshed.cli.{module}"), name or "app")
    return commands


def _add_extensions(app: typer.Typer) -> None:
    from importlib.metadata import entry_points

    ours, app.registered_groups = app.registered_groups, []
    for extension in entry_points(group="trainshed.commands"):
        app.add_typer(extension.load())
    app.registered_groups += ours  # `demo` and `up` head the help


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"trainshed {version('trainshed')}")
        raise typer.Exit


def main() -> None:
    tune_interpreter()
    run_app(build_app(sys.argv[1:]), "trainshed")


def run_app(app: typer.Typer, name: str, arguments: list[str] | None = None) -> None:
    logging.basicConfig(format="%(message)s")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(arguments, prog_name=name)
    except Exception as error:
        from trainshed.cli.output import plain
        from trainshed_proto.errors import TrainshedError

        if not isinstance(error, TrainshedError | TimeoutError):
            raise
        sys.exit("Error: " + "\n       ".join(map(plain, str(error).split("\n"))))

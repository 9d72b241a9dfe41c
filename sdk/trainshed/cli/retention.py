"""`trainshed retention`"""

from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli.common import AsJson, connect, group
from trainshed.cli.output import print_grid, print_json, say, show_fields
from trainshed_proto.units import format_size

if TYPE_CHECKING:
    from trainshed import RetentionReport, RetentionRules

app = group("Say for how long old jobs, events, logs of requests and nodes' caches are kept.")

_RULES = typer.Argument(
    metavar="KIND=PERIOD...", help="Like jobs=90d or audit=forever. Also checkpoints, caches, events and deliveries."
)


@app.command()
def get(as_json: AsJson = False) -> None:
    """Show the rules."""
    _show_rules(connect().retention.get(), as_json)


@app.command("set")
def set_rules(rules: Annotated[list[str], _RULES], as_json: AsJson = False) -> None:
    """Change rules. They are applied once an hour, and deleting is final: preview them first."""
    _show_rules(connect().retention.set(**_parse(rules)), as_json)


@app.command()
def preview(rules: Annotated[list[str] | None, _RULES] = None, as_json: AsJson = False) -> None:
    """Show what the rules would remove now, with any changes given here. Nothing is stored or removed."""
    _show_report(connect().retention.preview(**_parse(rules or [])), as_json, "WOULD GO")


@app.command()
def apply(as_json: AsJson = False) -> None:
    """Apply the rules now."""
    _show_report(connect().retention.apply(), as_json, "GONE")


def _parse(words: list[str]) -> dict[str, str]:
    if bad := [word for word in words if "=" not in word]:
        raise typer.BadParameter(f"`{bad[0]}` is not KIND=PERIOD, like jobs=90d.")
    return dict(word.partition("=")[::2] for word in words)


def _show_rules(rules: "RetentionRules", as_json: bool) -> None:
    print_json(rules) if as_json else show_fields(rules.model_dump())


def _show_report(report: "RetentionReport", as_json: bool, heading: str) -> None:
    if as_json:
        return print_json(report)
    jobs, caches = report.jobs, report.caches
    amounts = report.model_dump(include={"checkpoints", "events", "deliveries", "audit"}) | {
        "jobs": f"{jobs.count} ({jobs.spared_count} more are needed, and stay)" if jobs.spared_count else jobs.count,
        "caches": f"{sum(each.entries for each in caches)} ({format_size(sum(each.size for each in caches))})",
    }
    print_grid([["KIND", "KEPT FOR", heading], *([kind, period, amounts[kind]] for kind, period in report.rules)])
    if silent := [each.node for each in caches if not each.answered]:
        say(f"These nodes did not answer: {', '.join(silent)}.")
    if jobs.count or jobs.spared_count:
        say("--json names the jobs.")
    return None

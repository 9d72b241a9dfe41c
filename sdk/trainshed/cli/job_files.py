"""`trainshed job`: logs, outputs, and converting a job file."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trainshed.cli.common import AsJson, Only, Settings, connect, group
from trainshed.cli.job_arguments import JobOrLatest
from trainshed.cli.job_progress import exit_as_job_did, has_peers, print_lines, watching
from trainshed.cli.output import plain, print_json, say, show_files, show_result, show_table
from trainshed.cli.progress import progress_bars
from trainshed_proto.units import counted, format_size

if TYPE_CHECKING:
    from trainshed import Client, Job

app = group()

_Attempt = Annotated[int | None, typer.Option(min=1, metavar="N", help="What this attempt left, and not the last.")]
_Files = Annotated[
    list[str] | None, typer.Option("--file", metavar="GLOB", help="Only these, like '*.pt'. Repeatable.")
]
_Checkpoint = Annotated[int | None, typer.Option(min=1, metavar="N", help="As of this one of `job checkpoints`.")]


@app.command()
def logs(
    job_id: JobOrLatest,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on to the end. Exits non-zero unless it succeeds.")
    ] = False,
    tail: Annotated[int | None, typer.Option("--tail", "-n", min=0, help="Start this many lines from the end.")] = None,
    search: Annotated[str | None, typer.Option(help="Only lines that hold this text, in any case.")] = None,
    attempt: Annotated[int | None, typer.Option(min=1, help="Only this attempt.")] = None,
    replica: Annotated[str | None, typer.Option(help="Only this replica, like worker-0.")] = None,
    timestamps: Annotated[bool, typer.Option("--timestamps", help="Put the time before each line.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object for each line.")] = False,
) -> None:
    """Print a job's log."""
    client = connect()
    with watching(client, job_id) if follow else contextlib.nullcontext():
        lines = client.logs.read(job_id, follow=follow, tail=tail, search=search, attempt=attempt, replica=replica)
        named = not replica and has_peers(client.jobs.get(job_id))
        print_lines(lines, live=follow, named=named, timestamps=timestamps, as_json=as_json)
    if follow:
        exit_as_job_did(client.jobs.get(job_id), as_json=False)


@app.command()
def outputs(
    job_id: JobOrLatest,
    path: Only = "",
    globs: _Files = None,
    attempt: _Attempt = None,
    checkpoint: _Checkpoint = None,
    as_json: AsJson = False,
) -> None:
    """List the files that a job saved."""
    client = connect()
    show_files(
        client.jobs.outputs(job_id, path=path, files=globs or (), attempt=attempt, checkpoint=checkpoint), as_json
    )
    if not (path or globs or attempt or checkpoint or as_json):
        _mention_earlier_attempts(client, client.jobs.get(job_id))


@app.command()
def code(job_id: JobOrLatest, path: Only = "", as_json: AsJson = False) -> None:
    """List the files of the code that a job was submitted with."""
    show_files(connect().jobs.code(job_id, path=path), as_json)


@app.command()
def checkpoints(job_id: JobOrLatest, as_json: AsJson = False) -> None:
    """List a job's last complete checkpoints, for `download --checkpoint` and `resume --checkpoint`."""
    show_table(
        connect().jobs.checkpoints(job_id),
        as_json,
        {
            "NUMBER": lambda each: f"{each.number}{' (current)' * each.is_current}",
            "ATTEMPT": lambda each: each.attempt,
            "WRITTEN": lambda each: each.written_at,
            "OUTPUTS": lambda each: f"{counted(each.files, 'file')}, {format_size(each.size)}",
            "NEW IN IT": lambda each: ", ".join(each.paths),
        },
        "The job has completed no checkpoint.",
    )


@app.command()
def download(
    job_id: JobOrLatest,
    folder: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="Where to put the files. Else a folder named by its id.")
    ] = None,
    path: Only = "",
    globs: _Files = None,
    attempt: _Attempt = None,
    checkpoint: _Checkpoint = None,
    archive: Annotated[bool, typer.Option("--archive", help="Save one tar file in DIR, named after the job.")] = False,
    as_json: AsJson = False,
) -> None:
    """Fetch a job's outputs. Running it again resumes."""
    client, folder = connect(), folder or Path(job_id)
    with progress_bars() as progress:
        which: dict[str, Any] = {"path": path, "attempt": attempt, "checkpoint": checkpoint, "progress": progress}
        if archive:
            files = [client.jobs.download_archive(job_id, folder / f"{job_id}.tar", files=globs or (), **which)]
        else:
            files = client.jobs.download(job_id, folder, files=globs or (), **which)
    job = client.jobs.get(job_id)
    if not files:
        writer = f"Attempt {attempt or len(job.attempts)}" if len(job.attempts) > 1 else "The job"
        say(f"{writer} left no file." if job.state.finished else f"{writer} has saved no file yet.")
    if not (path or globs or attempt or checkpoint):
        _mention_earlier_attempts(client, job)
    show_result([str(file) for file in files], as_json, f"Saved {counted(len(files), 'file')} in {folder}.")


def _mention_earlier_attempts(client: "Client", job: "Job") -> None:
    """Point to an earlier attempt's files. A job that is not resumable starts each attempt without them."""
    earlier = [] if job.spec["resumable"] else [each.number for each in reversed(job.attempts[:-1])]
    if number := next((each for each in earlier if any(client.jobs.outputs(job.id, attempt=each))), None):
        say(f"Attempt {number} left files of its own: add --attempt {number}.")


@app.command()
def convert(
    file: Annotated[Path, typer.Argument(help="A Volcengine job file.")],
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Print another platform's job file as a native one. It uses the server's mappings, if there is a server."""
    from trainshed._job_file import WrittenFile
    from trainshed._volcengine.job_file import checked_conversion
    from trainshed_proto.documents import dump_document, parse_overrides
    from trainshed_proto.errors import UnauthorizedError, UnavailableError

    overrides = parse_overrides(settings or [])
    try:
        conversion = connect().jobs.convert(file, overrides=overrides)
    except (UnauthorizedError, UnavailableError) as error:
        conversion = checked_conversion(WrittenFile.load(file, overrides))
        say(f"Converted without a server's mappings. {error.detail}")
    unmapped = [f"{each.field}: {each.message}" for each in conversion.unmapped]
    for remark in (*conversion.remarks, *unmapped):
        say(remark)
    if as_json:
        print_json(conversion.job)
    else:
        # A saved file must still say which names are yet to be replaced.
        comments = [] if sys.stdout.isatty() else [f"# {' '.join(plain(line).split())}\n" for line in unmapped]
        print(*comments, dump_document(conversion.job), sep="", end="")

"""`trainshed down`, and what `trainshed node stop` shares with it."""

import contextlib
import sys
from collections.abc import Callable, Sequence

import typer

from trainshed._login import stack_home
from trainshed.cli.output import say
from trainshed_deploy.stack import control
from trainshed_deploy.stack.home import Home
from trainshed_deploy.stack.process_list import Stop
from trainshed_deploy.systemd import Unit
from trainshed_proto.errors import BadInputError, ConflictError
from trainshed_proto.units import counted
from trainshed_shared.network import LOOPBACK

_JOBS_NAMED = 20


def down(*, keep_jobs: bool, now: bool, yes: bool) -> None:
    home = Home(stack_home())
    how = choose_stop(lambda: _live_jobs(home), keep_jobs=keep_jobs, now=now, yes=yes)
    complaints = home.log("shutdown")
    with contextlib.suppress(OSError):
        complaints.unlink()
    was_running = control.stop(home, how, say, Unit.of_stack(home))
    if keep_jobs and complaints.exists():  # such as of nodes that could not be told
        for line in complaints.read_text(errors="replace").splitlines()[-1:]:
            say(line)
    say("The stack has stopped." if was_running else f"No stack is running in {home.path}.")
    say_what_runs_on(home, "up")
    if not (was_running and how == Stop.END_JOBS) and home.load().listen != LOOPBACK:
        say("Jobs on other machines run on. `trainshed node stop` there ends them.")


def choose_stop(live_jobs: Callable[[], Sequence[str]], *, keep_jobs: bool, now: bool, yes: bool) -> Stop:
    """At a terminal, a plain stop first asks about the jobs that it would end."""
    if keep_jobs and now:
        raise BadInputError("Give either --keep-jobs or --now.")
    if keep_jobs or now:
        return Stop.KEEP_JOBS if keep_jobs else Stop.KILL_JOBS
    if not yes and sys.stdin.isatty() and sys.stderr.isatty() and (jobs := live_jobs()):
        say(f"This would stop {counted(len(jobs), 'job')}:")
        for job in jobs[:_JOBS_NAMED]:
            say(f"  {job}")
        if len(jobs) > _JOBS_NAMED:
            say(f"  and {len(jobs) - _JOBS_NAMED} more")
        say("Each gets its grace period, and only one that is resumable or retried starts again.")
        if not typer.confirm("Go on? With --keep-jobs they would run on.", err=True):
            raise ConflictError("Nothing was stopped.")
    return Stop.END_JOBS


def say_what_runs_on(home: Home, command: str) -> None:
    if jobs := home.replicas().job_ids():
        say(f"Left running on this machine: {counted(len(jobs), 'job')}, which `trainshed {command}` will adopt.")


def _live_jobs(home: Home) -> list[str]:
    jobs = {job_id: job_id for job_id in home.replicas().job_ids()}
    if control.running_stack(home):
        from trainshed_deploy.stack.wind_down import live_jobs  # it needs the server's packages

        jobs |= {job.id: f"{job.id}  {job.owner}  {job.name or ''}".strip() for job in live_jobs(home.load())}
    return sorted(jobs.values())

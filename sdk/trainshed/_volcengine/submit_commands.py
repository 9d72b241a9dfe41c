"""`volc ml_task submit` and `upload`"""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from trainshed._job_file import WrittenFile
from trainshed._volcengine.options import Output, Unused, print_compact
from trainshed._volcengine.spelling import folded, is_task
from trainshed.cli.common import connect, group
from trainshed.cli.progress import progress_bars
from trainshed_proto.documents import Document
from trainshed_proto.errors import BadInputError

app = group()

CopyLinks = Annotated[bool, typer.Option("--copy-links", "-L", help="Send what links outside the code point to.")]
Links = Annotated[bool, typer.Option("--links", help="Links inside the code are always kept.")]


@app.command()
def submit(
    conf: Annotated[Path, typer.Option("--conf", "-c", "--config", "--job_config", help="The job file.")],
    task_name: Annotated[str | None, typer.Option("--task_name", "-n")] = None,
    description: Annotated[str | None, typer.Option("--description", "-d")] = None,
    entrypoint: Annotated[str | None, typer.Option("--entrypoint", "-e")] = None,
    args: Annotated[list[str] | None, typer.Option("--args", "-a", help="Repeatable.")] = None,
    user_code_path: Annotated[str | None, typer.Option("--user_code_path", "--cp")] = None,
    image: Annotated[str | None, typer.Option("--image", "-i")] = None,
    queue_id: Annotated[str | None, typer.Option("--resource_queue_id", "-q", "--resource_group_id", "-g")] = None,
    queue_name: Annotated[str | None, typer.Option("--resource_queue_name", "--queue_name", "-queue_name")] = None,
    framework: Annotated[str | None, typer.Option("--framework", "-f")] = None,
    priority: Annotated[int | None, typer.Option("--priority")] = None,
    preemptible: Annotated[bool | None, typer.Option("--preemptible/--no-preemptible")] = None,
    access_type: Annotated[str | None, typer.Option("--access_type")] = None,
    access_users: Annotated[list[str] | None, typer.Option("--access_users", help="Repeatable.")] = None,
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key.")] = None,
    copy_links: CopyLinks = False,
    _links: Links = False,
    _local_diff: Annotated[str | None, typer.Option("--local_diff", hidden=True)] = None,
    _profile: Unused = None,
    output: Output = None,
) -> None:
    """Upload the code, and queue the task."""
    task = WrittenFile.load(conf).document
    for setting in settings or []:
        _assign(task, setting)
    flags = {
        "TaskName": task_name,
        "Description": description,
        "Entrypoint": entrypoint,
        "Args": " ".join(args) if args else None,
        "UserCodePath": user_code_path,
        "ImageUrl": image,
        "ResourceQueueName": queue_name or queue_id,  # names and ids are mapped alike, and this key wins
        "Framework": framework,
        "Priority": priority,
        "Preemptible": preemptible,
        "AccessType": access_type,
        "AccessUsers": ",".join(access_users) if access_users else None,
    }
    task |= {_spelling(task, key): value for key, value in flags.items() if value is not None}
    if not is_task(task):
        raise BadInputError(f"{conf} is not a Volcengine job file. Submit it with `trainshed job submit`.")
    client, code_key = connect(), _spelling(task, "UserCodePath")
    code = _from_working_folder(str(task.get(code_key) or ""))
    if code:
        task[code_key] = code
    with progress_bars() as progress:
        if code and copy_links:
            sent = client.uploads.send_code(code, leave_out=[conf], follow_links=True, progress=progress)
            task["code"] = {"upload": sent.id}
        job = client.jobs.submit(conf, overrides=task, progress=progress)
    if output:
        print_compact({"Id": job.id})
    else:
        print(f"创建任务成功,task_id={job.id}")  # word for word: wrappers search for it


@app.command()
def upload(
    local_code_path: Annotated[Path, typer.Option("--local_code_path")],
    copy_links: CopyLinks = False,
    _links: Links = False,
    _cloud: Annotated[
        str | None, typer.Option("--region", "--tos_end_point", "--timeout", "--local_diff", hidden=True)
    ] = None,
) -> None:
    """Send code ahead, so that a later submission has only its changes to send."""
    with progress_bars() as progress:
        sent = connect().uploads.send_code(local_code_path, follow_links=copy_links, progress=progress)
    print(f"Uploaded {local_code_path} as {sent.id}.")


def _from_working_folder(text: str) -> str | None:
    """The absolute path, if there is such a file. It keeps the ending that tells a folder from its contents."""
    path = os.path.expanduser(text)  # noqa: PTH111 (pathlib drops the ending)
    return os.path.join(Path.cwd(), path) if os.path.exists(path) else None  # noqa: PTH110, PTH118


def _spelling(section: Document, key: str) -> str:
    return next((each for each in section if folded(each) == folded(key) and each[:1] == key[:1]), key)


def _assign(task: Document, setting: str) -> None:
    """Obeys `Priority=6`, `RetryOptions.EnableRetry=true` and `TaskRoleSpecs[0].RoleReplicas=2`."""
    path, equals, value = setting.partition("=")
    steps: list[str] = re.findall(r"[^.\[\]]+", path)
    if not equals or not steps:
        raise BadInputError("--set takes KEY=VALUE, like Priority=6.")
    section: Any = task
    for position, step in enumerate(steps, 1):
        key: str | int
        if isinstance(section, list) and step.isdecimal() and int(step) <= len(section):
            key = int(step)
            section[key : key + 1] = section[key : key + 1] or [None]
        elif isinstance(section, dict):
            section.setdefault(key := _spelling(section, step))
        else:
            raise BadInputError(f"--set {path}: the file has no place for `{step}` there.")
        if position == len(steps):
            section[key] = value
        elif not section[key]:
            section[key] = [] if steps[position].isdecimal() else {}
        section = section[key]

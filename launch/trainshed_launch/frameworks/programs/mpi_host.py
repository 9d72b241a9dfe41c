"""mpi_host.py COMMAND...: takes the ranks that mpirun sends to this replica, and on worker 0 runs the command."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Dict, Iterator, List

import remote_shell  # type: ignore[import-not-found]  # in a job it lies beside this file

_LAUNCHER = re.compile(
    r"(?<![\w.=-])(mpirun|mpiexec|orterun|prterun|horovodrun)(?![\w/-]|\.py)"
    r"|(^|[\n;&|(])[^\S\n]*(\w+=\S*\s+|exec\s+)*deepspeed\s"  # only as a command: the word is a common argument too
)
_RANK_VARIABLE = re.compile(rb"(?:^|\0)(OMPI_COMM_WORLD_RANK|PMI_RANK|HOROVOD_RANK)=")
_SHELLS = ("bash", "sh", "dash", "zsh")


def launches_ranks(command: str) -> bool:
    """Whether the command calls a launcher, or names a shell script that does."""
    texts = [command]
    for word in re.findall(r"[\w./-]+", command):
        with contextlib.suppress(OSError):
            if Path(word).is_file() and (word.endswith(".sh") or _has_shell_shebang(Path(word))):
                texts.append(re.sub(r"(?m)^[ \t]*#.*", "", Path(word).read_text(errors="replace")))
    return any(map(_LAUNCHER.search, texts))


def _has_shell_shebang(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.match(rb"#!.*\b(ba|da|z)?sh\b", file.readline(200)))


def stop(*_: object) -> None:
    """Send SIGTERM to the ranks, so that they get their grace period. mpirun would kill them after a second."""
    ranks = list(_ranks_under(os.getpid(), _children_by_parent()))
    for rank in ranks:
        with contextlib.suppress(OSError):
            os.kill(rank, signal.SIGTERM)
    if not ranks or not remote_shell.read_settings()["runs_command"]:
        sys.exit(128 + signal.SIGTERM)


def _ranks_under(parent: int, children: Dict[int, List[int]]) -> Iterator[int]:
    for pid in children.get(parent, ()):
        with contextlib.suppress(OSError):
            process = Path("/proc", str(pid))
            is_shell = (process / "exe").resolve().name in _SHELLS
            if not is_shell and _RANK_VARIABLE.search((process / "environ").read_bytes()):
                yield pid
            else:
                yield from _ranks_under(pid, children)


def _children_by_parent() -> Dict[int, List[int]]:
    children: Dict[int, List[int]] = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            children.setdefault(int(file.read_bytes().rpartition(b")")[2].split()[1]), []).append(int(file.parent.name))
    return children


def main(command: List[str]) -> int:
    settings = remote_shell.read_settings()
    address, port = settings["here"]
    remote_shell.listen(address, port, settings["secret"])
    signal.signal(signal.SIGTERM, stop)
    while not settings["runs_command"]:
        signal.pause()
    if settings["mpirun"] and not launches_ranks(settings["command"]):
        if not shutil.which("mpirun"):
            print(
                "The job's environment has no `mpirun`. Name one that has, like `environment: mpich`.", file=sys.stderr
            )
            return 127
        os.environ.setdefault("HYDRA_ENV", "none")  # or MPICH would give every rank this replica's variables
        command = settings["mpirun"] + command
    status = subprocess.call(command)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

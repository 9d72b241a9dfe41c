"""How much any process grows while a very large file, or very many small ones, pass through a stack.

Each dataset is uploaded, staged for a job, copied to the job's outputs, saved, and downloaded.
"""

import contextlib
import json
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks import samples
from benchmarks.results import Result
from benchmarks.stacks import running_stack
from tests.harness import Stack

GIGABYTES, FILES = 5, 100_000


class Growth:
    """The most that each process's own memory rose above its first reading. Mapped files do not count."""

    def __init__(self, names: dict[int, str]) -> None:
        self._names, self._own_command = names, psutil.Process().cmdline()
        self._first: dict[int, int] = {}
        self.megabytes: dict[str, int] = {}

    @contextlib.contextmanager
    def watching(self, roots: list[psutil.Process]) -> Iterator[None]:
        over = threading.Event()

        def watch() -> None:
            while not over.wait(0.1):
                for root in roots:
                    self._sample(root)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()

    def _sample(self, root: psutil.Process) -> None:
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                if process.cmdline() == self._own_command:  # this one, or a child that has yet to exec
                    continue
                memory = process.memory_info()
                own = memory.rss - memory.shared
                first = self._first.setdefault(process.pid, own if process.pid in self._names else 0)
                name = self._names.get(process.pid) or process.name()
                self.megabytes[name] = max(self.megabytes.get(name, 0), (own - first) // 10**6)


def measure(folder: Path) -> Iterator[Result]:
    large = samples.large_file(folder / "large/weights.bin", GIGABYTES).parent
    small = samples.small_files(folder / "small", FILES)
    with running_stack(folder) as stack:
        for title, data in ((f"one file of {GIGABYTES} GB", large), (f"{FILES:,} files", small)):
            name, megabytes = max(_round_trip(stack, data).items(), key=lambda grown: grown[1])
            yield Result(f"The most that a process grows, for {title} ({name})", megabytes, "MB", at_most=200)


def _round_trip(stack: Stack, data: Path) -> dict[str, int]:
    """A client counts whole."""
    children = {name: stack.process(name) for name in json.loads(stack.process_list.read_text())["children"]}
    growth = Growth({each.pid: name for name, child in children.items() for each in [child, *child.children(True)]})
    job_file = data.with_suffix(".yaml")
    job_file.write_text(f"command: cp -r /data/train /output/\ndatasets: {{train: {data.name}}}")
    with growth.watching([*children.values(), psutil.Process()]):
        stack.cli("dataset", "upload", data.name, data)
        job_id = stack.cli("job", "submit", job_file, "--wait").stdout.strip()
        stack.cli("job", "download", job_id, data.with_suffix(".back"))
    subprocess.run(["diff", "-r", data, data.with_suffix(".back") / "train"], check=True)
    return growth.megabytes

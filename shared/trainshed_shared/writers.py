"""Creates files, in other processes if they are many: the kernel's part of that is most of the work.

Threads would spend what they gain on passing the interpreter's lock. The processes run this file, so it imports little.
"""

import contextlib
import fcntl
import os
import pickle
import subprocess
import sys
from collections.abc import Iterable
from typing import IO, Self, cast

SMALL_BYTES = 64 * 1024

_WRITTEN_HERE = 1000  # fewer are not worth the start of a process
_PIPE_BYTES = 1024 * 1024  # the most that Linux usually allows
_BATCH_FILES, _BATCH_BYTES = 500, _PIPE_BYTES // 2
_MOST_PROCESSES = 4
_COMMAND = [sys.executable, "-IS", f"-Xutf8={sys.flags.utf8_mode}", __file__]  # names are encoded as they are here


def write_file(path: str, executable: bool, content: Iterable[bytes], modified_ns: int) -> None:
    """With plain strings and descriptors: for a small file, Python's objects would cost more than the writing."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    try:
        os.fchmod(descriptor, 0o755 if executable else 0o644)
        for data in content:
            while data := data[os.write(descriptor, data) :]:
                pass
        if modified_ns:
            os.utime(descriptor, ns=(modified_ns, modified_ns))
    finally:
        os.close(descriptor)


class Writers:
    """For small files, each given once. Leaving the block waits for all of them, and raises what a process met."""

    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._batch: list[tuple[str, bool, list[bytes], int]] = []
        self._files = self._batch_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                if self._batch:
                    self._send()
                for process in self._processes:
                    _finish(process)
        finally:
            for process in self._processes:  # none may go on writing in a folder that is being removed
                with contextlib.suppress(BrokenPipeError), process:
                    process.kill()

    def write_file(self, path: str, executable: bool, content: Iterable[bytes], modified_ns: int) -> None:
        self._files += 1
        if self._files <= _WRITTEN_HERE:
            write_file(path, executable, content, modified_ns)
            return
        self._batch.append((path, executable, [data := b"".join(content)], modified_ns))
        self._batch_bytes += len(data)
        if len(self._batch) == _BATCH_FILES or self._batch_bytes >= _BATCH_BYTES:
            self._send()

    def _send(self) -> None:
        if len(self._processes) < min(_MOST_PROCESSES, os.cpu_count() or 1):
            process = subprocess.Popen(_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            with contextlib.suppress(AttributeError, OSError):  # so that it has work while we fetch more
                fcntl.fcntl(cast(IO[bytes], process.stdin), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        else:
            process = self._processes.pop(0)
        self._processes.append(process)
        pipe = cast(IO[bytes], process.stdin)
        try:
            pickle.dump(self._batch, pipe)
            pipe.flush()
        except BrokenPipeError:
            _finish(process)
            raise
        self._batch, self._batch_bytes = [], 0


def _finish(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError):
        cast(IO[bytes], process.stdin).close()
    if error := cast(IO[bytes], process.stdout).read():
        raise pickle.loads(error)
    if process.wait():
        raise OSError(f"A process that wrote files ended with the status {process.returncode}.")


def _write_what_arrives() -> None:
    try:
        while True:
            for file in pickle.load(sys.stdin.buffer):
                write_file(*file)
    except EOFError:
        pass
    except OSError as error:
        pickle.dump(error, sys.stdout.buffer)


if __name__ == "__main__":
    _write_what_arrives()

"""Ordinary folders that keep the rules of version 2 of cgroups. `make test-vm` tries the real ones."""

import errno
import os
from pathlib import Path

from trainshed_runner.owner import cgroups

_CONTROLLERS = {"cpu", "memory", "pids"}
_mkdir, _write = Path.mkdir, Path.write_text


class CgroupTree:
    def __init__(self, folder, monkeypatch, *, in_container=False):
        self.root, self._membership = folder / "cgroup", folder / "membership"
        self.closed = set()  # the groups that this user may not change
        self._make(self.root, _CONTROLLERS)
        if not in_container:
            (self.root / "cgroup.type").unlink()
        monkeypatch.setattr(cgroups, "ROOT", self.root)
        monkeypatch.setattr(cgroups, "_MEMBERSHIP", self._membership)
        monkeypatch.setattr(Path, "mkdir", lambda path, **options: self._mkdir(path, **options))
        monkeypatch.setattr(Path, "write_text", lambda path, text: self._write(path, text))

    def start(self, pid, path, controllers=_CONTROLLERS):
        """As systemd starts a unit's process. It fails with EBUSY where systemd fails with 219/CGROUP."""
        group = self.root
        for name in Path(path).parts:
            self._write(group / "cgroup.subtree_control", " ".join(f"+{each}" for each in controllers))
            self._mkdir(group := group / name, exist_ok=True)
        self._write(group / "cgroup.procs", str(pid))
        return group

    def processes(self, group):
        return _words(group / "cgroup.procs")

    def _make(self, group, controllers):
        _mkdir(group)
        _write(group / "cgroup.controllers", " ".join(controllers))
        for name in ("procs", "subtree_control", "type"):
            _write(group / f"cgroup.{name}", "")

    def _mkdir(self, group, exist_ok=False):
        if not (exist_ok and group.exists()):
            _refuse(errno.EACCES, group.parent in self.closed)
            self._make(group, _words(group.parent / "cgroup.subtree_control"))

    def _write(self, file, text):
        group, is_root = file.parent, not file.with_name("cgroup.type").exists()
        _refuse(errno.EACCES, group in self.closed)
        if file.name == "cgroup.procs":
            _refuse(errno.EBUSY, not is_root and _words(group / "cgroup.subtree_control"))
            for each in self.root.rglob("cgroup.procs"):
                _write(each, "\n".join(_words(each) - {text} | ({text} if each == file else set())))
            if text == str(os.getpid()):
                _write(self._membership, f"0::{Path('/', group.relative_to(self.root))}\n")
        elif file.name == "cgroup.subtree_control":
            enabled = _words(file) | set(text.replace("+", "").split())
            _refuse(errno.ENOENT, enabled - _words(group / "cgroup.controllers"))
            _refuse(errno.EBUSY, not is_root and self.processes(group))
            for each in (file, *group.glob("*/cgroup.controllers")):
                _write(each, " ".join(enabled))
        else:
            _refuse(errno.EACCES, file.stem not in _words(group / "cgroup.controllers"))
            _write(file, text)


def _words(file):
    return set(file.read_text().split())


def _refuse(code, condition):
    if condition:
        raise OSError(code, os.strerror(code))

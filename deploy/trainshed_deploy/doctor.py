"""`trainshed doctor`: what this machine lacks, and how to mend it."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from ctypes.util import find_library
from pathlib import Path
from typing import Literal

import httpx
import psutil
from pydantic import BaseModel

from trainshed._login import stack_home
from trainshed_deploy.programs import catalogue
from trainshed_deploy.programs.sandbox_advice import how_to_permit
from trainshed_deploy.programs.sandbox_trial import (
    find_sandbox,
    wants_private_networks,
    with_private_networks,
)
from trainshed_deploy.requirements import unmet_requirement
from trainshed_deploy.stack.control import running_stack
from trainshed_deploy.stack.home import Home
from trainshed_proto.errors import TrainshedError
from trainshed_proto.limits import GIB
from trainshed_proto.units import format_size
from trainshed_proto.unix_identities import ONE_USER_FOR_ALL
from trainshed_runner.core import firewall
from trainshed_runner.core.devices import infiniband
from trainshed_runner.core.devices.hardware import Hardware
from trainshed_runner.owner.cgroups import Cgroup
from trainshed_shared.sandbox import Sandbox, SandboxUnavailableError


class Finding(BaseModel):
    check: str
    status: Literal["ok", "note", "problem"]
    detail: str


def examine() -> Iterator[Finding]:
    problem = unmet_requirement()
    python = f"Linux, Python {sys.version.split()[0]}, with the server's packages."
    yield Finding(check="install", status="problem" if problem else "ok", detail=problem or python)
    if sys.platform != "linux":
        return
    yield _folder("data", stack_home(), "TRAINSHED_HOME")
    yield _folder("cache", catalogue.cache_folder(), "TRAINSHED_CACHE")
    yield _memory()
    yield from map(_program, catalogue.ALL)
    yield from _sandbox()
    yield _limits()
    yield from _archives()
    yield _firewall()
    yield from examine_hardware(Hardware.detect())
    yield _stack(Home(stack_home()))


def _folder(check: str, path: Path, variable: str) -> Finding:
    existing = next(folder for folder in (path, *path.parents) if os.path.exists(folder))  # noqa: PTH110
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        return Finding(
            check=check, status="problem", detail=f"Cannot write in {existing}. Set {variable} to another folder."
        )
    free = shutil.disk_usage(existing).free
    if free < 2 * GIB:
        detail = f"Only {format_size(free)} is free in {existing}. Make room, or set {variable} to a larger disk."
        return Finding(check=check, status="problem", detail=detail)
    return Finding(check=check, status="ok", detail=f"{path}, with {format_size(free)} free.")


def _memory() -> Finding:
    total = psutil.virtual_memory().total
    if total < 3 * GIB:
        return Finding(
            check="memory", status="problem", detail=f"{format_size(total)}. Use a machine with 3 GiB or more."
        )
    return Finding(check="memory", status="ok", detail=f"{format_size(total)}.")


def _program(program: catalogue.Program) -> Finding:
    if found := program.find():
        return Finding(check=program.title, status="ok", detail=str(found))
    return Finding(
        check=program.title, status="note", detail="Not here yet. `trainshed up --download-only` fetches it."
    )


def _sandbox() -> list[Finding]:
    try:
        sandbox = find_sandbox()
    except SandboxUnavailableError as error:
        if not catalogue.BUBBLEWRAP.find():
            return [Finding(check="sandbox", status="note", detail="It can be tried once bubblewrap is downloaded.")]
        detail = f"Not permitted ({error}).\n{how_to_permit()}\nOr, for a single user: trainshed up --no-sandbox"
        return [Finding(check="sandbox", status="problem", detail=detail)]
    return [_network(sandbox), examine_users(sandbox)]


def examine_users(sandbox: Sandbox) -> Finding:
    if sandbox.changes_users:
        return Finding(check="users", status="ok", detail="Each user's jobs act as that user's Unix identity.")
    if os.geteuid():
        user, mend = f"uid {os.geteuid()}", "run the node as root"
    elif sandbox.as_nobody:
        user, mend = "`nobody`", "run the node outside a user namespace"
    else:
        user, mend = "root, without its privileges", f"let every user read {sys.prefix}, outside a user namespace"
    detail = f"All jobs here are {user}. {ONE_USER_FOR_ALL} To give each user their own, {mend}."
    return Finding(check="users", status="note", detail=detail)


def _network(sandbox: Sandbox) -> Finding:
    if not wants_private_networks():
        return Finding(check="sandbox", status="note", detail="Jobs are kept apart, but share this machine's network.")
    if not catalogue.PASTA.find():
        return Finding(check="sandbox", status="note", detail="Its network can be tried once pasta is downloaded.")
    try:
        with_private_networks(sandbox)
    except TrainshedError as error:
        return Finding(check="sandbox", status="problem", detail=error.detail)
    return Finding(check="sandbox", status="ok", detail="Jobs are kept apart.")


def _firewall() -> Finding:
    if firewall.find_parent(Cgroup.find_parent()):
        return Finding(check="firewall", status="ok", detail="Jobs across nodes cannot reach this machine's ports.")
    what = "get a slower private network" if firewall.is_in_a_cloud() else "can reach this machine's ports"
    needs = "A firewall needs root outside a container, nftables and cgroups v2."
    detail = f"Jobs with devices on several nodes {what}. {needs}"
    return Finding(check="firewall", status="note", detail=detail)


def _archives() -> Iterator[Finding]:
    if not find_library("archive"):
        detail = "Without libarchive, .7z, .rar and .tar.zst files cannot be searched, so only their owners get them."
        yield Finding(check="archives", status="note", detail=detail)


def _limits() -> Finding:
    if Cgroup.find_parent():
        return Finding(check="limits", status="ok", detail="The kernel enforces CPU and memory limits.")
    detail = "This user cannot make cgroups, so a watchdog enforces limits. The kernel does under a systemd unit."
    return Finding(check="limits", status="note", detail=detail)


def examine_hardware(hardware: Hardware) -> Iterator[Finding]:
    devices = hardware.devices
    counts = Counter(f"{device.type} {device.kind.upper()}" for device in devices)
    found = ", ".join(f"{count} x {name}" for name, count in counts.items())
    if hardware.problems:
        yield Finding(check="devices", status="note", detail="\n".join([*hardware.problems, "Jobs run on the CPU."]))
    elif len(counts) > 1:
        advice = "To offer one type, list its devices in CUDA_VISIBLE_DEVICES or ASCEND_RT_VISIBLE_DEVICES."
        yield Finding(check="devices", status="note", detail=f"{found}, offered as `{hardware.device_type}`. {advice}")
    else:
        yield Finding(check="devices", status="ok", detail=f"{found}." if found else "None; jobs run on the CPU.")
    for device, reading in zip(devices, hardware.read(devices), strict=True):
        if reading.fault:
            yield Finding(check=str(device), status="problem", detail=f"It {reading.fault}.")
    verbs = infiniband.driver(hardware.root).device_files
    if verbs:
        yield _infiniband(infiniband.adapters(hardware.root))
    files = [bind.source for bind in (*hardware.driver(devices).device_files, *verbs)]
    if closed := [str(file) for file in files if not _is_open_to_jobs(file)]:
        detail = f"Jobs cannot open {', '.join(closed)}. Give them mode 0666, with a udev rule."
        yield Finding(check="device files", status="problem", detail=detail)


def _is_open_to_jobs(file: Path) -> bool:
    """Root's jobs run as their owners, and another user's as that user."""
    return os.access(file, os.R_OK | os.W_OK) if os.geteuid() else file.stat().st_mode & 0o006 == 0o006


def _infiniband(adapters: list[str]) -> Finding:
    import resource  # Windows has none

    found = f"{', '.join(adapters) or 'Present'}."
    if resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY:
        return Finding(check="infiniband", status="ok", detail=found)
    detail = f"{found} Locked memory is limited, which makes RDMA fail. Start the node under `ulimit -l unlimited`."
    return Finding(check="infiniband", status="note", detail=detail)


def _stack(home: Home) -> Finding:
    process_list = running_stack(home)
    if process_list is None:
        return Finding(check="stack", status="note", detail="Not running. Start it with `trainshed up`.")
    url = home.load().login.url
    faults = [
        f"{name} is down; see {home.log(name)}." for name, mark in process_list.children.items() if not mark.find()
    ]
    try:
        answer = httpx.get(f"{url}/readyz", trust_env=False)
        faults += [] if answer.is_success else [answer.json()["detail"]]
    except httpx.HTTPError:
        faults.append(f"{url} does not answer; see {home.log('gateway')}.")
    return Finding(check="stack", status="problem" if faults else "ok", detail="\n".join(faults) or f"Ready at {url}.")

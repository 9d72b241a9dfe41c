"""Debian's Slurm on one node, tuned to start jobs at once. Its argument is the folder that it was unpacked into."""

import fcntl
import getpass
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

from benchmarks.peers.protocol import JOBS, ROUNDS, SLOTS, hand_in, jobs_per_second, seconds_to_start, wait_until

PACKAGES = ["slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge", "libmunge2"]
_SET_ADDRESS = 0x8916
_SETTINGS = """\
ClusterName=bench
SlurmctldHost=localhost(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={here}/munge.socket
PluginDir={plugins}
StateSaveLocation={here}/state
SlurmdSpoolDir={here}/spool
SlurmctldPidFile={here}/slurmctld.pid
SlurmdPidFile={here}/slurmd.pid
SlurmctldDebug=error
SlurmdDebug=error
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs={slots}
PartitionName=all Nodes=localhost Default=YES State=UP
"""


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def add_an_address() -> None:
    """Slurm's look-ups find nothing on a machine that has only 127.0.0.1."""
    request = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("127.0.0.2"))
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_ADDRESS, request)


def start(root: Path, here: Path) -> None:
    [plugins] = root.glob("usr/lib/*/slurm-wlm")
    os.environ["PATH"] = f"{root}/usr/sbin:{root}/usr/bin:{os.environ['PATH']}"
    os.environ["SLURM_CONF"] = str(here / "slurm.conf")
    (here / "slurm.conf").write_text(_SETTINGS.format(user=getpass.getuser(), here=here, plugins=plugins, slots=SLOTS))
    for folder in ("state", "spool"):
        (here / folder).mkdir()
    (here / "munge.key-file").write_bytes(os.urandom(128))
    files = [f"--{name}={here}/munge.{name}" for name in ("socket", "key-file", "pid-file", "seed-file")]
    subprocess.Popen(["munged", "--foreground", "--force", *files])
    wait_until((here / "munge.socket").exists)
    # In Debian 12 their names end in -wlm.
    controller, node, step = (min(root.glob(f"usr/sbin/slurm{name}*")) for name in ("ctld", "d", "stepd"))
    subprocess.Popen([controller, "-D"])
    subprocess.Popen([node, "-D", "-d", step])
    wait_until(lambda: output_of("sinfo", "--noheader", "--format=%T") == "idle", 30)


def submit(command: str) -> str:
    return subprocess.check_output(["sbatch", "--parsable", "--wrap", command], text=True).strip()


def is_busy() -> bool:
    return bool(output_of("squeue", "--noheader"))


def run(command: str) -> str:
    printed = Path(f"slurm-{submit(command)}.out")
    wait_until(lambda: printed.exists() and not is_busy())
    return printed.read_text()


def main(root: str) -> None:
    add_an_address()
    start(Path(root), Path.cwd())
    seconds, rate = seconds_to_start(run), jobs_per_second(submit, is_busy)
    states = output_of("squeue", "--noheader", "--states=all", "--format=%T").split()
    if set(states) != {"COMPLETED"} or len(states) < ROUNDS * JOBS:
        sys.exit(f"Its {len(states)} jobs ended as {set(states)}.")
    hand_in(name=f"Slurm {output_of('sinfo', '--version').split()[-1]}, tuned", seconds=seconds, rate=rate)


if __name__ == "__main__":
    main(*sys.argv[1:])

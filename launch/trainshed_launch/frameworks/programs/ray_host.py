"""ray_host.py COMMAND...: hosts this replica's Ray node. The head waits for the workers, and runs the command.

`ray start` would not do: it refuses a cluster on loopback, and probes an outside address to learn its own.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any, Dict, List

_FIRST_WITH_TOKENS = (2, 52)


def check_ray() -> None:
    try:
        import ray
    except ImportError:
        sys.exit("The job's environment has no Ray. Name one that has, like `environment: ray`.")
    if tuple(map(int, ray.__version__.split(".")[:2])) < _FIRST_WITH_TOKENS:
        sys.exit(f"Ray {ray.__version__} would let anybody on the network into the job. Install 2.52 or newer.")


def start_node(parameters: Dict[str, Any], head: bool) -> Any:
    from ray._private import services
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    start_process = services.start_ray_process

    def start_lean(command: List[str], kind: str, **options: Any) -> Any:
        """Ray Train needs the dashboard's state API. Each of its other parts would cost a process."""
        lean = kind == "dashboard" and "--minimal" not in command
        return start_process([*command, "--modules-to-load=StateHead"] if lean else command, kind, **options)

    services.start_ray_process = start_lean  # type: ignore[assignment]
    # Without this file, Ray asks metadata hosts which cloud it is in.
    (Path.home() / "ray_bootstrap_config.yaml").write_text("{}")
    return Node(RayParams(**parameters), head=head, shutdown_at_exit=False, spawn_reaper=False)


def pause(node: Any) -> None:
    for name, _ in node.dead_processes():
        if name in ("gcs_server", "raylet"):
            sys.exit(f"Ray's {name} died on this replica.")
    time.sleep(0.2)


def head_is_up() -> bool:
    host, _, port = os.environ["RAY_ADDRESS"].rpartition(":")
    with contextlib.suppress(OSError), socket.create_connection((host, int(port)), timeout=5):
        return True
    return False


def work(node: Any) -> int:
    """Keep a worker's Ray node up. After a stop it waits for the head, whose script may need it to save its work."""
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    while not stopping.is_set() or head_is_up():
        pause(node)
    return 0


def lead(node: Any, nodes: int, command: List[str]) -> int:
    while len(node.get_gcs_client().get_all_node_info()) < nodes:
        pause(node)
    script = subprocess.Popen(command, start_new_session=True)

    def stop(*_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(script.pid, signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop)
    status = script.wait()
    with contextlib.suppress(ProcessLookupError):
        while status == -signal.SIGTERM:  # its shell dies at once, and what that started has the grace period
            os.killpg(script.pid, 0)
            time.sleep(0.1)
    return status if status >= 0 else 128 - status


def main(command: List[str]) -> int:
    settings = json.loads(Path(__file__).with_name("settings.json").read_text(encoding="utf-8"))
    check_ray()
    while not settings["head"] and not head_is_up():
        time.sleep(0.2)
    node = start_node(settings["parameters"], settings["head"])
    try:
        return lead(node, settings["nodes"], command) if settings["head"] else work(node)
    finally:
        node.kill_all_processes(check_alive=False, allow_graceful=False)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

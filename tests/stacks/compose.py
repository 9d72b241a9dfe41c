"""Runs deploy/compose.yaml with no container engine.

Compose itself reads the file. Each container is then a machine of tests/namespaces.py, with the file's command,
variables, secrets and ports. Programs from the cache stand in for the images, and paths move onto the machine's disk.
"""

import json
import os
import re
import signal
import subprocess
import threading
from pathlib import PurePosixPath

import psutil

from tests.harness import REPOSITORY, TRAINSHED
from trainshed_deploy.programs import catalogue

COMPOSE = catalogue.Program("Docker Compose", "docker-compose", "docker-compose", "docker-compose")

_CONTAINER_PATH = re.compile(r"(?<![\w/])/(?=(?:run|etc|var/lib|docker-entrypoint-initdb\.d)/)")
_NOT_ROOT = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
# What the image's own entrypoint does.
_POSTGRES_ENTRYPOINT = """
    set -e; export PGDATA=/var/lib/postgresql/data
    echo "$POSTGRES_PASSWORD" > /run/secrets/password
    initdb --username=postgres --pwfile=/run/secrets/password --encoding=UTF8 --locale=C --no-sync
    echo "CREATE DATABASE $POSTGRES_DB" | postgres --single postgres
    cat /docker-entrypoint-initdb.d/*.sql | postgres --single "$POSTGRES_DB"
    exec "$@" --listen_addresses='*' --unix_socket_directories= --dynamic_shared_memory_type=mmap
"""


def read_compose_file(folder):
    """As Compose resolves it, and the variables of a fresh .env."""
    file = folder / ".env"
    file.write_text(subprocess.check_output([*TRAINSHED, "credentials", "gateway"], text=True))
    command = [COMPOSE.obtain(print), "-f", REPOSITORY / "deploy/compose.yaml", "--env-file", file]
    command += ["--profile=tools", "config", "--format=json"]
    project = json.loads(subprocess.check_output(command, env={"HOME": str(folder)}))
    return project, dict(re.findall(r"(\w+)='([^']*)'", file.read_text()))


class Container:
    def __init__(self, machine, service, files):
        self.machine, self.service, self.process = machine, service, None
        self.log = machine.disk / "log"
        entrypoint, programs = _stand_in(service["image"], self._moved)
        self._command = [*entrypoint, *map(self._moved, service.get("command") or [])]
        image = {"TRAINSHED_HOME": "/var/lib/trainshed"}
        given = {name: self._moved(value) for name, value in (image | service.get("environment", {})).items()}
        ours = {"PATH": f"{programs}:{os.environ['PATH']}", "TRAINSHED_CACHE": str(catalogue.cache_folder())}
        self.variables = given | ours | {"HOME": str(machine.mount)}
        for target, text in files.items():
            (file := machine.disk / target.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(self._moved(text))
            file.chmod(0o600)

    def _moved(self, text):
        return text if text.startswith("-----") else _CONTAINER_PATH.sub(f"{self.machine.mount}/", text)

    def start(self):
        command = self.machine.command(*self._command)
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, env=self.variables, stdout=log, stderr=log, cwd="/")

    def stop(self):
        """Returns the exit status."""
        process, self.process = self.process, None
        for child in psutil.Process(process.pid).children() if process.poll() is None else ():
            child.send_signal(signal.SIGINT if self.service["image"].startswith("postgres") else signal.SIGTERM)
        return process.wait(30)

    def run(self, *options, **variables):
        """Its command once more, beside it, with other options and variables."""
        command = self.machine.command(*self._command, *options)
        return subprocess.run(command, env=self.variables | variables, capture_output=True, text=True, timeout=120)

    def has_said(self, text):
        return text in self.log.read_text(errors="replace")


class Deployment:
    def __init__(self, network, replicas):
        self.project, self.credentials = read_compose_file(network.folder)
        self.containers = {
            name: [
                Container(network.add(f"{name}-{number}"), service, self._files_of(service))
                for number in range(replicas.get(name, 1))
            ]
            for name, service in self.project["services"].items()
        }
        names = "".join(f"{each.machine.address} {name}\n" for name in self.containers for each in self[name])
        for container in self:
            with (container.machine.disk / "hosts").open("a") as hosts:
                hosts.write(names)
        self._closing = threading.Event()
        threading.Thread(target=self._restart_those_that_exit, daemon=True).start()

    def __getitem__(self, name):
        return self.containers[name]

    def __iter__(self):
        return (container for replicas in self.containers.values() for container in replicas)

    def close(self):
        """Returns the exit statuses."""
        self._closing.set()
        running = sorted((each for each in self if each.process), key=lambda each: each.service["image"] != "trainshed")
        return {each.machine.name: each.stop() for each in running}

    def outside_attempts(self):
        """By each container that has made any."""
        counts = {each.machine.name: each.machine.outside_attempts() for each in self}
        return {name: count for name, count in counts.items() if any(count.values())}

    def logs(self):
        return "\n".join(
            f"== {each.machine.name}\n{each.log.read_text()[-3000:]}" for each in self if each.log.exists()
        )

    def _files_of(self, service):
        sources, configs = self.project["secrets"], self.project["configs"]
        secrets = {
            str(PurePosixPath("/run/secrets", each["target"])): self.credentials[sources[each["source"]]["environment"]]
            for each in service.get("secrets", [])
        }
        return secrets | {each["target"]: configs[each["source"]]["content"] for each in service.get("configs", [])}

    def _restart_those_that_exit(self):
        while not self._closing.wait(2):
            for container in self:
                if (process := container.process) and process.poll() is not None and container.process:
                    container.start()


def _stand_in(image, moved):
    """The entrypoint, and the folder of its programs."""
    if image == "trainshed":
        return TRAINSHED, "/usr/bin"
    if image.startswith("postgres:"):
        return [*_NOT_ROOT, "sh", "-c", moved(_POSTGRES_ENTRYPOINT), "sh"], catalogue.POSTGRES.find().parent
    program = (catalogue.NATS if image.startswith("nats:") else catalogue.MINIO).find()
    return [program], program.parent

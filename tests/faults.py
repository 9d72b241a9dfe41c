"""A stack with joined machines, and what can befall it. Each fault lasts for a `with` block, and is then mended."""

import contextlib
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution

import trainshed
from tests.disks import SmallDisk
from tests.harness import eventually, processes_with
from tests.namespaces import Network, StackOn
from trainshed_shared.folders import remove_tree

PATIENCE = 300


def at_once(action, machines):
    with ThreadPoolExecutor() as pool:
        list(pool.map(action, machines))


class JoinedStack:
    """The machine `hub` has the stack and takes no job. Its `client` is a new one after each start."""

    def __init__(self, network, workers):
        self._site, self._upgrades = network.folder / "site", 0
        self.hub, *self.workers = [network.add(name) for name in ("hub", *(f"w{n}" for n in range(workers)))]
        self.stack, self.client, self._small_disks = StackOn(self.hub), None, []
        for machine in (self.hub, *self.workers):
            machine.env["PYTHONPATH"] = str(self._site)

    @classmethod
    @contextlib.contextmanager
    def running(cls, folder, workers, offer, *, small_disks=False):
        with contextlib.ExitStack() as cleanup:
            network = Network(folder)
            cleanup.callback(network.close)
            joined = cls(network, workers)
            for machine in network.machines.values() if small_disks else ():
                joined._give_small_disk(machine, 2048 if machine is joined.hub else 512, cleanup)
            joined._start_head("--listen", joined.hub.address, "--node", "name=hub,cpu=1")
            cleanup.callback(lambda: joined.client.close())
            joined.client.nodes.cordon("hub")
            at_once(lambda machine: joined._join(machine, offer), joined.workers)
            joined.await_nodes()
            yield joined
            # Not after a failure, which may have left any of them unable to answer. They lose their power anyway.
            at_once(lambda machine: machine.cli("node", "stop", "--now"), joined.workers)
            joined.stack.down()

    def _give_small_disk(self, machine, mebibytes, cleanup):
        hosts = (machine.disk / "hosts").read_text()
        machine.power_off()
        if disk := SmallDisk.mount(machine.disk, mebibytes):
            self._small_disks.append(disk)
            cleanup.callback(disk.unmount)
        else:
            warnings.warn("No disk is filled: this user cannot mount one.", stacklevel=1)
        (machine.disk / "hosts").write_text(hosts)
        machine.power_on()

    def _join(self, machine, offer):
        self.stack.join(machine, "--label", "place=joined", "--label", f"self={machine.name}", "--offer", offer)

    def _start_head(self, *options):
        if self.client:
            self.client.close()
        self.client = self.stack.up(*options).client()

    def await_nodes(self, version=None, *, ready=True):
        def are_so():
            with contextlib.suppress(trainshed.UnavailableError):
                nodes = [self.client.nodes.get(machine.name) for machine in self.workers]
                return all(node.ready == ready and version in (None, node.version) for node in nodes)

        eventually(are_so, timeout=PATIENCE)

    @contextlib.contextmanager
    def head_reboot(self, _chance=None):
        self.hub.cut_the_power()
        yield
        self.hub.restore_the_power()
        self._start_head()
        self.await_nodes()

    @contextlib.contextmanager
    def node_loss(self, machine):
        machine.cut_the_power()
        yield
        machine.restore_the_power()
        machine.cli("node", "start", "--detach")
        self.await_nodes()

    @contextlib.contextmanager
    def full_disks(self, chance):
        """Of all the machines. A service dies meanwhile, so the supervisor has something to write down."""
        for disk in self._small_disks:
            disk.fill()
        victim = self.stack.process(chance.choice(["gateway", "scheduler", "metrics", "leader", "bridge"]))
        command = victim.cmdline()
        victim.kill()
        eventually(lambda: set(processes_with(" ".join(command))) & set(self.hub.processes()) - {victim}, PATIENCE)
        self.await_nodes(ready=not self._small_disks)
        for disk in self._small_disks:  # and what the supervisors have released from their reserves
            disk.fill()
        yield
        for disk in self._small_disks:
            disk.free()
        eventually(self.stack.is_ready, timeout=PATIENCE)
        self.await_nodes()

    @contextlib.contextmanager
    def runner_kills(self, chance):
        """On each machine, the runner alone or its Ray node."""
        for machine in self.workers:
            named = processes_with(chance.choice(["ray::Runner", "ray::Runner", "raylet/raylet"]))
            next(each for each in machine.processes() if each in named).kill()
        yield
        self.await_nodes()

    @contextlib.contextmanager
    def upgrade(self, chance):
        """Stop all, install another version, start all."""
        stops = [([self.hub], ["down"]), (self.workers, ["node", "stop"])]
        for machines, command in chance.sample(stops, 2):
            at_once(lambda machine, command=command: machine.cli(*command, "--keep-jobs"), machines)
        version = self._install_next_version()
        yield
        self._start_head()
        at_once(lambda machine: machine.cli("node", "start", "--detach"), self.workers)
        self.await_nodes(version)

    def _install_next_version(self):
        self._upgrades += 1
        remove_tree(self._site)
        version = f"99.{self._upgrades}"
        (about := self._site / f"trainshed-{version}.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: trainshed\nVersion: {version}\n")
        (about / "entry_points.txt").write_text(distribution("trainshed").read_text("entry_points.txt"))
        return version


FAULTS = [JoinedStack.head_reboot, JoinedStack.full_disks, JoinedStack.runner_kills, JoinedStack.upgrade]

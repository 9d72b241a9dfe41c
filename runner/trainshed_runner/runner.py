"""The runner: one for each node, as a detached Ray actor. The bridge may repeat any call."""

import asyncio
import fcntl
import math
import os
import shutil
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from trainshed_proto.files import Artifact
from trainshed_proto.launch import Endpoint, Launch, NodeCapacity, NodeDescription, Outcome, Phase, Report, WantsLaunch
from trainshed_proto.watches import Observation, ProcessStacks
from trainshed_runner.chores import (
    refresh_python_snapshots,
    restart_forwarder,
    run_chores,
    serve_cache_expiry,
    ship_logs,
    trim_cache,
)
from trainshed_runner.config import PlatformAccess, load_node_config
from trainshed_runner.core import firewall
from trainshed_runner.core.cache import Cache
from trainshed_runner.core.environments.bytecode import Compiler
from trainshed_runner.core.host import Host
from trainshed_runner.core.owners import REPLICAS_FOLDER
from trainshed_runner.core.pods import close_machines
from trainshed_runner.core.python_snapshots import PythonSnapshots
from trainshed_runner.core.side_work import clear_side_work
from trainshed_runner.forwarder.process import Forwarder
from trainshed_runner.live_logs import LiveLogs
from trainshed_runner.owner.cgroups import Cgroup
from trainshed_runner.prefetch import Prefetcher
from trainshed_runner.ray_cluster.lease import Lease
from trainshed_runner.replica import NodeServices, Replica
from trainshed_runner.shells.sessions import ShellSessions
from trainshed_runner.storages.delivery import deliver
from trainshed_runner.watches.health_watch import HealthWatch
from trainshed_runner.workspaces.editors import Editors
from trainshed_runner.workspaces.programs import WorkspacePrograms
from trainshed_shared import memory
from trainshed_shared.bus import Bus
from trainshed_shared.disks import is_too_full_for_jobs
from trainshed_shared.loops import wait_for
from trainshed_shared.pods.walls import own_addresses
from trainshed_shared.processes import expect_many_threads
from trainshed_shared.store import BlobStore
from trainshed_shared.telemetry import start_telemetry

_DISCARDING_SECONDS = 7
_PREPARING_SECONDS = 0.5
# A phase that is over sooner needs no report of its own. Among many replicas, each phase takes longer.
_SETTLING_SECONDS_PER_REPLICA, _LONGEST_SETTLING_SECONDS = 0.1, 0.4


class Runner:
    def __init__(self, access: PlatformAccess, offered: NodeCapacity) -> None:
        start_telemetry("runner")
        self._config = config = load_node_config(access, offered)
        config.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        # Wait for a predecessor to be gone: a replica has one runner at a time.
        fcntl.flock(os.open(config.folder, os.O_RDONLY), fcntl.LOCK_EX)
        clear_side_work(config.folder)
        self._loop = asyncio.get_event_loop()
        self._replicas: dict[str, Replica] = {}
        self._lease = Lease(
            is_in_use=lambda: bool(self._replicas),
            on_renewal=lambda: self._loop.call_soon_threadsafe(self._renew_leases),
        )
        store = BlobStore(access.store)
        cache_bytes = config.cache_bytes or shutil.disk_usage(config.folder).total // 5
        cache = Cache(config.folder / "cache", cache_bytes, is_one_machines=True)
        self._python_snapshots = PythonSnapshots(cache, config.shared_cache, config.own_folders)
        host = Host(
            config.sandbox,
            cgroup := Cgroup.find_parent(),
            config.network_variables,
            config.hardware,
            own_folders=config.own_folders,
            gateways=config.gateways,
            gateway=config.gateway,
            machines={access.address},
            python_snapshots=self._python_snapshots,
            firewall=firewall.find_parent(cgroup) if config.sandbox and config.sandbox.pasta else None,
        )
        # Without a sandbox, a job could read the logins anyway.
        self._forwarder = Forwarder.take_over(config.folder, config.network_variables) if config.sandbox else None
        host = self._forwarder.shield(host) if self._forwarder else host
        self._node = NodeServices(
            name=config.capacity.name,
            address=config.address,
            folder=config.folder,
            host=host,
            store=store,
            cache=cache,
            compiler=Compiler(config.folder, host, cache),
            programs=(programs := WorkspacePrograms(config.shared_cache, config.network_variables)),
            lease_until=lambda: self._lease.until,
            on_change=self._note_from_thread,
        )
        self._changes: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._refused: dict[str, Report] = {}
        self._deliveries: dict[str, asyncio.Task[str]] = {}
        self._version = access.version
        self._bus = bus = Bus(access.nats_url, access.store.tls_ca)
        self._live_logs = LiveLogs(bus, self._replicas)
        self._shells = ShellSessions(bus, self._node.name, self._replicas, Editors(programs))
        self._health = HealthWatch(config.hardware, is_in_use=lambda: bool(self._holding()))
        self._prefetcher = Prefetcher(self._node, self._running)
        for replica in Replica.recover_all(self._node):
            self._replicas[replica.id.key] = replica
            self._note_from_thread(replica)
        memory.settle()
        expect_many_threads()
        self._chores = asyncio.run_coroutine_threadsafe(self._do_chores(), self._loop)

    async def describe(self) -> NodeDescription:
        host = self._node.host
        return NodeDescription(
            **self._config.capacity.model_dump(),
            sandbox=host.sandbox is not None,
            private_networks=host.has_pods,
            firewall=host.firewall is not None,
            in_cloud=firewall.is_in_a_cloud(),
            changes_users=bool(host.sandbox and host.sandbox.changes_users),
            addresses=own_addresses(),
            cached_inputs=self._node.cached_inputs.still_in(self._node.cache),
            limits="cgroup" if host.cgroup else "watchdog",
            version=self._version,
            disk_is_full=is_too_full_for_jobs(self._node.folder),
            faults=self._health.faults,
        )

    async def acknowledge_faults(self, faults: list[str]) -> None:
        self._health.acknowledge(faults)

    async def keys(self) -> list[str]:
        return list(self._replicas)

    async def holding(self) -> list[str]:
        return self._holding()

    def _holding(self) -> list[str]:
        """The replicas that may still have processes. Any thread may ask."""
        return [key for key, replica in self._replicas.copy().items() if replica.report.phase < Phase.SAVING]

    def _running(self) -> list[Launch]:
        replicas = self._replicas.copy().values()
        return [replica.launch for replica in replicas if replica.launch and replica.report.phase < Phase.SAVING]

    async def set_long_lease(self, length: float | None) -> None:
        """For a planned stop, in seconds. None brings the ordinary lease back."""
        self._lease.long_seconds = length
        self._renew_leases()

    async def has_ordinary_lease(self) -> bool:
        """A replica that is not adopted yet may hold a long one from the runner before."""
        if self._lease.long_seconds is not None or self._lease.has_lapsed():
            return False
        self._renew_leases()
        return not any(replica.wants_launch for replica in self._replicas.values())

    async def close_machines(self, addresses: list[str]) -> None:
        """To the private networks that run. With many of those it takes a while, which the bridge does not wait for."""
        self._loop.run_in_executor(
            None, close_machines, self._node.folder / REPLICAS_FOLDER, self._node.host, addresses
        )

    async def retained(self) -> list[str]:
        return [key for key, replica in self._replicas.items() if replica.shells.is_retained]

    async def prepare(self, launch: Launch, start: bool = False) -> None:
        """Stage a replica, or adopt it. With `start` it then runs at once, which suits one that has no peers."""
        if replica := self._replicas.get(key := launch.replica.key):
            replica.adopt(launch, start=start)
        elif key not in self._refused:
            try:
                self._replicas[key] = Replica.begin(launch, self._node, start=start)
            except OSError as error:  # such as a disk too full for its folder
                reason = f"Node {self._node.name} could not take the job: {error.strerror}."
                outcome = Outcome(reason_code="platform_error", reason=reason)
                self._refused[key] = Report(sequence=1, phase=Phase.DONE, outcome=outcome, ended_at=datetime.now(UTC))
            else:  # the bridge prepares a few at a time, so waiting here keeps it from flooding the node
                await self._wait_on(key, _PREPARING_SECONDS, _until_prepared)

    async def prefetch(self, launches: list[Launch]) -> None:
        """Fetch the inputs of the waiting jobs that this node expects, in this order."""
        self._prefetcher.expect(launches)

    async def start(self, key: str, endpoints: list[Endpoint]) -> None:
        if replica := self._replicas.get(key):
            replica.start(endpoints)

    async def stop(self, key: str, failing: bool, grace: float) -> None:
        """`failing` says that the attempt ends by a fault, which may call for a diagnosis."""
        if replica := self._replicas.get(key):
            replica.stop(failing=failing, grace=grace)

    async def set_time_limit(self, key: str, limit: float | None, used_before: float) -> None:
        """`limit` is the job's, of which earlier attempts have used a part."""
        if replica := self._replicas.get(key):
            replica.set_time_limit(limit, used_before)

    async def suspend(self, key: str, order: int) -> None:
        if replica := self._replicas.get(key):
            replica.suspender.obey(order)

    async def observe(self, key: str) -> Observation:
        replica = self._replicas.get(key)
        return await asyncio.to_thread(replica.observer.observe) if replica and replica.observer else Observation()

    async def stacks(self, key: str) -> list[ProcessStacks]:
        replica = self._replicas.get(key)
        return await asyncio.to_thread(replica.observer.stacks) if replica and replica.observer else []

    async def report(self, key: str, after: int, kept_saves: list[int], patience: float) -> Report | WantsLaunch | None:
        """Waits a while for a report later than `after`. None means that this runner has no such replica."""

        def until_due(replica: Replica) -> float:
            replica.acknowledge(after, kept_saves, patience)
            if (report := replica.report).sequence <= after:
                return math.inf
            settling = min(_SETTLING_SECONDS_PER_REPLICA * len(self._replicas), _LONGEST_SETTLING_SECONDS)
            return 0 if report.phase in (Phase.PREPARED, Phase.DONE) else settling - replica.phase_seconds

        if key in self._replicas and self._replicas[key].wants_launch:
            return "wants_launch"
        replica = await self._wait_on(key, patience, until_due)
        return replica.report if replica else self._refused.get(key)

    async def save(self, key: str, order: str) -> None:
        """Save the output folder as it is. A report names the order when that is done."""
        if replica := self._replicas.get(key):
            replica.outputs.save_now(order)

    async def answer_saves(self, key: str, count: int) -> None:
        if replica := self._replicas.get(key):
            replica.outputs.answer_saves(count)

    async def deliver(self, launch: Launch, output: Artifact | None, patience: float) -> str | None:
        """Copy an attempt's files to its job's storage. Returns a notice, or None while that goes on."""
        if (key := launch.replica.key) not in self._deliveries:
            node = self._node
            copying = asyncio.to_thread(deliver, launch, node.store, node.folder, node.host, output, self._lease.wait)
            self._deliveries[key] = asyncio.create_task(copying)
        done, _ = await asyncio.wait([self._deliveries[key]], timeout=patience)
        return done.pop().result() if done else None

    async def forget(self, key: str) -> None:
        """Delete a replica's files. One that still runs is killed, and can be forgotten later."""
        if key in self._deliveries and self._deliveries[key].done():  # one under way may outlast the replica
            del self._deliveries[key]
        self._refused.pop(key, None)
        if not (replica := self._replicas.get(key)):
            return
        if replica.report.phase < Phase.DONE:
            replica.kill()
            # One that only waits for room in the store is soon done, and its owner wants the disk back.
            await self._wait_on(key, _DISCARDING_SECONDS if replica.report.unstored else 0, _until_done)
        if replica.report.phase < Phase.DONE or key not in self._replicas:
            return
        del self._replicas[key]
        self._changes.pop(key, None)
        self._live_logs.note(replica)
        await asyncio.to_thread(replica.discard)

    async def _wait_on(self, key: str, patience: float, seconds_left: Callable[[Replica], float]) -> Replica | None:
        """`seconds_left` is asked again at each change. None means that the replica is not here, or no longer."""
        deadline = self._loop.time() + patience
        while replica := self._replicas.get(key):
            if (seconds := min(seconds_left(replica), deadline - self._loop.time())) <= 0:
                break
            await wait_for(self._changes[key], seconds)
        return replica

    def _renew_leases(self) -> None:
        for replica in self._replicas.values():
            replica.renew_lease(self._lease.until)

    def _note_from_thread(self, replica: Replica) -> None:
        def note() -> None:
            self._live_logs.note(replica)
            if change := self._changes.get(replica.id.key):
                change.set()

        self._loop.call_soon_threadsafe(note)

    async def _do_chores(self) -> None:
        await run_chores(
            self._bus.connect,
            self._live_logs.serve,
            self._shells.serve,
            partial(serve_cache_expiry, self._bus, self._node.name, self._node.cache),
            partial(ship_logs, self._replicas, self._node.store),
            partial(trim_cache, self._node.cache),
            partial(refresh_python_snapshots, self._python_snapshots),
            partial(restart_forwarder, self._forwarder, self._node.folder),
            self._health.keep_reading,
            self._health.keep_listening,
        )


def _until_done(replica: Replica) -> float:
    return math.inf if replica.report.phase < Phase.DONE else 0


def _until_prepared(replica: Replica) -> float:
    return math.inf if replica.report.phase < Phase.PREPARED else 0

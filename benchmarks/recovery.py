"""Takes a node away from a resumable job, and times how soon the job runs again on another.

The stack and its two joined machines each have a network namespace. The time runs from the fault to the retry's
command finding its checkpoint.
"""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.results import Result
from tests.harness import eventually
from tests.namespaces import Machine, Network, StackOn
from trainshed import Client

COMMAND = """
if test -f /output/checkpoint; then echo resumed $(date +%s.%N); exit; fi
echo 1 > /output/checkpoint; trainshed-save; echo saved; sleep 600
"""


# A machine whose processes were killed refuses Ray's health checks at once. The other two are silent.
FAULTS = {"processes killed": Machine.power_off, "power cut": Machine.cut_the_power, "cable pulled": Machine.unplug}


def printed(client: Client, job_id: str, word: str) -> list[str]:
    return eventually(lambda: [line.text.split() for line in client.logs.read(job_id) if word in line.text], 120)[0]


def seconds_to_recover(client: Client, network: Network, fault: str) -> float:
    eventually(lambda: all(node.ready for node in client.nodes.list()), 120)
    job = client.jobs.submit({"command": COMMAND, "resumable": True, "retry": {"max": 1}})
    printed(client, job.id, "saved")
    machine = network.machines[client.jobs.get(job.id).attempts[0].replicas[0].node]
    struck = time.time()
    FAULTS[fault](machine)
    client.jobs.wait(job.id, timeout=120)
    recovery = float(printed(client, job.id, "resumed")[1]) - struck
    machine.plug_in()
    if fault != "cable pulled":
        machine.power_on()
        machine.cli("node", "start", "--detach")
    return recovery


def measure(folder: Path) -> Iterator[Result]:
    network = Network(folder)
    try:
        hub = network.add("hub")
        stack = StackOn(hub).up("--listen", hub.address)
        with stack.client() as client:
            client.nodes.cordon("local")
            machines = [network.add(name) for name in ("one", "two")]
            for machine in machines:
                stack.join(machine)
            for fault in FAULTS:
                seconds = seconds_to_recover(client, network, fault)
                yield Result(f"A lost node's job runs again: {fault}", seconds, "s", at_most=20)
        for machine in machines:
            machine.cli("node", "stop")
        stack.down()
    finally:
        network.close()

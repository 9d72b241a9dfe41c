"""The owner's end of its socket."""

import json
import queue
import socket

from trainshed_runner.owner.channel import Channel


def test_orders_arrive_while_the_runner_reads_no_status(tmp_path):
    """As while it adopts a job with many outputs. The job would be frozen if its lease did not arrive."""
    orders, listener = queue.Queue(), socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX)
    channel = Channel(listener, orders.put, lambda: None)
    channel.open(pid=1)
    with socket.socket(socket.AF_UNIX) as runner, runner.makefile("rb") as lines:
        runner.connect(listener.getsockname())
        for number in range(2000):
            channel.tell(log_bytes=number)
            runner.sendall(json.dumps({"lease_until": number}).encode() + b"\n")
            assert orders.get(timeout=10) == {"lease_until": number}
        runner.settimeout(10)
        assert any(json.loads(line).get("log_bytes") == number for line in lines)

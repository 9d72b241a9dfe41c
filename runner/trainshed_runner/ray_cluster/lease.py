"""A node's right to run jobs, which its Ray head renews.

A head that has called a node dead never renews it again. So LEASE_SECONDS after that, the node's jobs are frozen even
if nobody can reach it, and only then does the bridge start them elsewhere. It depends on no service of ours.
"""

import logging
import os
import threading
import time
from collections.abc import Callable

import ray

from trainshed_runner.ray_cluster.head import Head, HeadError
from trainshed_runner.ray_cluster.settings import LEASE_SECONDS

log = logging.getLogger(__name__)

_RENEWAL_SECONDS = 1


class Lease:
    def __init__(self, is_in_use: Callable[[], bool], on_return: Callable[[float], object]) -> None:
        """For the node that this Ray worker is on. `on_return` is told for how many seconds it had lapsed."""
        self._until, self._is_in_use, self._on_return = 0.0, is_in_use, on_return
        context = ray.get_runtime_context()
        arguments = (context.gcs_address, context.get_node_id())
        threading.Thread(target=self._keep, args=arguments, name="lease", daemon=True).start()

    def has_lapsed(self) -> bool:
        return _now() >= self._until

    def wait(self) -> None:
        """Returns while it is held."""
        while self.has_lapsed():
            time.sleep(0.05)

    def _keep(self, address: str, node_id: str) -> None:
        head = None
        while True:
            try:
                head = head or Head(address)
                asked_at = _now()  # the answer may be long on its way
                if not head.counts_as_alive(node_id):
                    log.critical("The cluster has given this node up, so its jobs may run elsewhere. Ending them.")
                    os._exit(1)
                before, self._until = self._until, asked_at + LEASE_SECONDS
                if before and before < _now() < self._until:
                    self._on_return(_now() - before)
            except HeadError:
                pass
            except Exception:  # without this thread, the node's jobs would stay frozen for ever
                log.exception("Could not renew the node's lease.")
            time.sleep(_RENEWAL_SECONDS)
            while not self._is_in_use() and self._until - _now() > LEASE_SECONDS / 2:
                time.sleep(_RENEWAL_SECONDS)


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # it counts the time that the machine was asleep

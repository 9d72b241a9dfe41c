"""A node's right to run jobs, which its Ray head renews.

A head that has called a node dead never renews it again. So LEASE_SECONDS after that, the node's fenced jobs are frozen
even if nobody can reach it, and only then does the bridge start them elsewhere. It depends on no service of ours.
"""

import logging
import os
import threading
import time
from collections.abc import Callable

import ray

from trainshed_runner.ray_cluster.head import Head, HeadError
from trainshed_runner.ray_cluster.settings import LEASE_SECONDS
from trainshed_shared.processes import boot_clock

log = logging.getLogger(__name__)

_RENEWAL_SECONDS = 1


class Lease:
    def __init__(self, is_in_use: Callable[[], bool], on_renewal: Callable[[], object]) -> None:
        """For the node that this Ray worker is on."""
        self._renewed_at, self._is_in_use, self._on_renewal = -float(LEASE_SECONDS), is_in_use, on_renewal
        self.long_seconds: float | None = None  # its length during a planned stop, which the bridge has on record
        context = ray.get_runtime_context()
        arguments = (context.gcs_address, context.get_node_id())
        threading.Thread(target=self._keep, args=arguments, name="lease", daemon=True).start()

    @property
    def until(self) -> float:
        return self._renewed_at + max(LEASE_SECONDS, self.long_seconds or 0)

    def has_lapsed(self) -> bool:
        """Whether an ordinary one has."""
        return boot_clock() >= self._renewed_at + LEASE_SECONDS

    def wait(self) -> None:
        """Returns while it is held."""
        while self.has_lapsed():
            time.sleep(0.05)

    def _keep(self, address: str, node_id: str) -> None:
        head = None
        while True:
            try:
                head = head or Head(address)
                asked_at = boot_clock()  # the answer may be long on its way
                if not head.counts_as_alive(node_id):
                    log.critical("The cluster has given this node up, so this runner is of no more use.")
                    os._exit(1)
                self._renewed_at = asked_at
                self._on_renewal()
            except HeadError:
                pass
            except Exception:  # without this thread, the node's jobs would stay frozen for ever
                log.exception("Could not renew the node's lease.")
            time.sleep(_RENEWAL_SECONDS)
            while not self._is_in_use() and boot_clock() < self._renewed_at + LEASE_SECONDS / 2:
                time.sleep(_RENEWAL_SECONDS)

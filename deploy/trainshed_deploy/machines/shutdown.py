"""Ends the jobs of a node that is about to stop: `python -m trainshed_deploy.machines.shutdown FOLDER [--keep-jobs]`

It returns once the stack has their files, or cannot take them. With `--keep-jobs` it only tells the stack of the stop.
"""

import sys
import time
from pathlib import Path

from trainshed_deploy.machines.membership import Membership
from trainshed_deploy.stack.adoption import unfinished_in
from trainshed_deploy.stack.home import Home
from trainshed_proto.errors import TrainshedError
from trainshed_proto.join import RESTART_SECONDS
from trainshed_runner.core.owners import REPLICAS_FOLDER

_SAVING_SECONDS = 600
_RECORDING_SECONDS = 5


def end_jobs(home: Home) -> None:
    client, replicas = Membership.load(home).client(), home.replicas()
    client.announce_stop(0)  # or their retries could come here
    stopped = set(replicas.owners())
    replicas.stop()
    deadline = time.monotonic() + _SAVING_SECONDS
    while stopped & set(unfinished_in(home.jobs)) and time.monotonic() < deadline:
        client.standing()  # raises if the stack has gone away
        time.sleep(0.5)
    # The bridge deletes a replica's folder once it has recorded the end, unless the replica's peers still run.
    deadline = time.monotonic() + _RECORDING_SECONDS
    while any((home.jobs / REPLICAS_FOLDER / key).exists() for key in stopped) and time.monotonic() < deadline:
        time.sleep(0.1)


if __name__ == "__main__":
    try:
        if "--keep-jobs" in sys.argv[2:]:
            Membership.load(Home(Path(sys.argv[1]))).client().announce_stop(RESTART_SECONDS)
        else:
            end_jobs(Home(Path(sys.argv[1])))
    except TrainshedError as error:
        sys.exit(error.detail)

"""What all estimators do: describe a job, start it, and wait for it."""

import logging
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from trainshed._blocking import run
from trainshed._site import Site, how_to_map
from trainshed.cli.job_progress import has_peers, print_lines, watching
from trainshed.estimator._addresses import Address, Inputs, locate
from trainshed.estimator._channels import datasets, local_datasets, output
from trainshed.estimator._instance_types import LOCAL_TYPES, as_json, distribute, usual_resources
from trainshed.estimator._local import run_here
from trainshed.estimator._session import LocalSession, Session
from trainshed_proto.documents import Document, merge
from trainshed_proto.errors import BadInputError, blaming
from trainshed_proto.jobs import Job
from trainshed_proto.spec import is_reserved_variable

log = logging.getLogger("trainshed")

_DAY = 24 * 60 * 60


class _ShortWaitError(ValueError, AttributeError):
    """Also an AttributeError, since TI's SDK raises that."""


class EstimatorBase(ABC):
    """The arguments are TI's, plus `overrides`: keys of a job file, which replace those that the others give."""

    def __init__(
        self,
        role: str | None = None,
        train_instance_count: int = 1,
        train_instance_type: str | None = None,
        train_volume_size: int = 0,
        train_max_run: int = _DAY,
        train_max_wait: int = 2 * _DAY,
        input_mode: str = "File",
        output_path: Address | None = None,
        ti_session: Session | None = None,
        hyperparameters: Mapping[str, Any] | None = None,
        envs: Mapping[str, Any] | None = None,
        subnet_id: str | None = None,
        security_group_ids: Sequence[str] | None = None,
        base_job_name: str | None = None,
        train_retry_when_resource_insufficient: bool = False,
        *,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        if train_max_run >= train_max_wait:
            raise _ShortWaitError(f"train_max_wait ({train_max_wait}) must exceed train_max_run ({train_max_run}).")
        self.role, self.subnet_id, self.security_group_ids = role, subnet_id, security_group_ids
        self.train_instance_count, self.train_instance_type = train_instance_count, train_instance_type
        self.train_volume_size, self.input_mode, self.output_path = train_volume_size, input_mode, output_path
        self.train_max_run, self.train_max_wait = train_max_run, train_max_wait
        self.train_retry_when_resource_insufficient = train_retry_when_resource_insufficient
        self.hyperparameters, self.envs = dict(hyperparameters or {}), dict(envs or {})
        self.base_job_name, self.overrides = base_job_name, dict(overrides or {})
        self.ti_session = ti_session or (LocalSession() if self._is_local else Session())
        self.current_job_name: str | None = None
        self.job: Job | None = None  # as it was when `fit` or `wait` returned
        self.output_folder: Path | None = None  # where the results lie on this machine, if they do

    def fit(
        self, inputs: Inputs = None, wait: bool = True, logs: bool | None = None, job_name: str | None = None
    ) -> None:
        """Train on `inputs`: an address, or one for each channel. Raises ValueError if the job fails."""
        self.current_job_name = job_name or f"{self.base_job_name or self._stem}-{_now()}"
        self.job = self.output_folder = None
        if self._is_local:
            return self._fit_here(inputs)
        session = self.ti_session
        site = run(Site.fetch(session.transport))
        job = self._job(site)
        job |= {"datasets": datasets(session, inputs, site), "output": output(session, self.output_path, site)}
        try:
            self.job = session.client.jobs.submit(job, overrides=self.overrides)
        except BadInputError as error:
            if error.code != "never_fits" or not self.train_instance_type:
                raise
            mend = f"That is {self.train_instance_type}. {how_to_map('instance-type', self.train_instance_type)}"
            raise BadInputError(f"{error.detail} {mend}", code=error.code, errors=error.errors) from None
        print(f"Submitted {self.job.name} as {self.job.id}.", flush=True)
        return self.wait(logs=bool(logs)) if wait else None

    def wait(self, logs: bool = False) -> None:
        """Wait for the job that `fit` started. Raises ValueError if it fails."""
        if self.job is None:
            return
        client = self.ti_session.client
        with watching(client, self.job.id):
            if logs:
                print_lines(client.logs.read(self.job.id, follow=True), live=True, named=has_peers(self.job))
            self.job = job = client.jobs.wait(self.job.id)
        if self._local_output:
            client.jobs.download(job.id, self._local_output)
            self.output_folder = self._local_output
        self._raise_if_failed(job.state, f"{job.reason} See `trainshed job logs {job.id}`.")
        print(f"Job {job.id} {job.state}. Outputs: {self.output_folder or f'trainshed job download {job.id} DIR'}")

    @property
    @abstractmethod
    def _stem(self) -> str:
        """What the job's name starts with."""

    @abstractmethod
    def _program(self, site: Site) -> Document:
        """The keys that say what runs, in which environment, and on how many replicas."""

    @property
    def _is_local(self) -> bool:
        return self.train_instance_type in LOCAL_TYPES

    @property
    def _local_output(self) -> Path | None:
        place = locate(self.output_path) if self.output_path else None
        return place / str(self.current_job_name) / "output" if isinstance(place, Path) else None

    def _cloud_only(self) -> dict[str, object]:
        """The arguments that have no meaning here, and whether each was given."""
        return {
            "role": self.role,
            "subnet_id": self.subnet_id,
            "security_group_ids": self.security_group_ids,
            "train_max_wait": self.train_max_wait != 2 * _DAY,
            "train_retry_when_resource_insufficient": self.train_retry_when_resource_insufficient,
            "input_mode": self.input_mode != "File",
            **{f"envs[{name!r}]": is_reserved_variable(name) for name in self.envs},
        }

    def _job(self, site: Site) -> Document:
        if ignored := [name for name, is_given in self._cloud_only().items() if is_given]:
            log.warning("Ignored, since only the cloud needs them: %s.", ", ".join(ignored))
        job = {
            "name": self.current_job_name,
            "layout": "ti",
            "hyperparameters": as_json(self.hyperparameters),
            "env": {name: str(value) for name, value in self.envs.items() if not is_reserved_variable(name)},
            "resources": {} if "resources" in self.overrides else self._resources(site),
            "max_runtime": f"{self.train_max_run}s",
        }
        return merge(job, self._program(site))

    def _resources(self, site: Site) -> Document:
        kind = self.train_instance_type
        if self._is_local:
            return LOCAL_TYPES[kind]
        disk = {"disk": f"{self.train_volume_size}G"} if self.train_volume_size else {}
        with blaming("train_instance_type"):
            return disk | (site.resources("instance-type", kind, usual=usual_resources(kind)) if kind else {})

    def _image(self, image_name: str, site: Site) -> str | Document | None:
        if "environment" in self.overrides:
            return None
        with blaming("image_name"):
            environment, notice = site.environment(image_name)
        if notice:
            log.warning("%s", notice)
        return environment

    def _fit_here(self, inputs: Inputs) -> None:
        job = self._job(Site())
        if self.output_path and not self._local_output:
            log.warning("A local run keeps its results on this machine, and not at output_path.")
        with tempfile.TemporaryDirectory() as scratch:
            job["datasets"] = local_datasets(self.ti_session, inputs, Path(scratch))
            result = run_here(merge(job, self.overrides), Path(scratch), self._local_output)
        self.output_folder = Path(result["output"]) if "output" in result else None
        self._raise_if_failed(result["state"], result["reason"])

    def _raise_if_failed(self, state: str, reason: str | None) -> None:
        if state == "failed":
            raise ValueError(f"Training job {self.current_job_name} failed. {reason}")


class Estimator(EstimatorBase):
    """Runs the program `train` of an image or an environment. The other arguments are EstimatorBase's."""

    def __init__(self, image_name: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.image_name = image_name

    @property
    def _stem(self) -> str:
        return re.split("[:@]", self.image_name.rpartition("/")[2])[0]

    def _program(self, site: Site) -> Document:
        hosts = distribute("", self.train_instance_count, {})
        return {"command": "train", "environment": self._image(self.image_name, site), **hosts}


def _now() -> str:
    return f"{datetime.now(UTC).astimezone():%Y-%m-%d-%H-%M-%S-%f}"[:-3]

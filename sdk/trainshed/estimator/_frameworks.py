"""The estimators that run a script in a framework's environment."""

import logging
import re
import shlex
from collections.abc import Mapping
from importlib.metadata import packages_distributions
from importlib.metadata import version as installed_version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from trainshed._job_file import PathLike
from trainshed._site import Site, UnmappedError
from trainshed.estimator._addresses import Inputs
from trainshed.estimator._estimator import EstimatorBase
from trainshed.estimator._instance_types import as_json, distribute
from trainshed_proto.documents import Document, merge
from trainshed_proto.errors import TrainshedError

log = logging.getLogger("trainshed")


class Framework(EstimatorBase):
    """`entry_point` lies in `source_dir`, or is all the code. The other arguments are EstimatorBase's."""

    framework_name: ClassVar[str]  # also the preset's
    _module: ClassVar[str]
    _usual_version: ClassVar[str]
    _distributions: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        entry_point: PathLike,
        source_dir: PathLike | None = None,
        *,
        framework_version: str | None = None,
        py_version: str = "py3",
        image_name: str | None = None,
        distributions: Mapping[str, Mapping[str, Any]] | None = None,
        container_log_level: int = logging.INFO,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        enabled = {kind for kind, options in (distributions or {}).items() if options.get("enabled")}
        if unknown := enabled - set(self._distributions):
            known = " or ".join(self._distributions) or "none"
            raise ValueError(f"{type(self).__name__} has no distribution {min(unknown)!r}. It takes {known}.")
        self.entry_point, self.source_dir, self.image_name = entry_point, source_dir, image_name
        self.framework_version, self.py_version = framework_version or self._usual_version, py_version
        self.distributions, self.container_log_level = dict(distributions or {}), container_log_level

    @property
    def _stem(self) -> str:
        return self.framework_name

    def _program(self, site: Site) -> Document:
        code, script = self._code()
        level = {} if self.container_log_level == logging.INFO else {"ti_container_log_level": self.container_log_level}
        program = {
            "code": code,
            "command": shlex.join(["bash" if script.suffix == ".sh" else "python", script.as_posix()]),
            "environment": self._image(self.image_name, site) if self.image_name else self._environment(site),
            "hyperparameters": as_json(level),
        }
        return merge(program, distribute(self.framework_name, self.train_instance_count, self.distributions))

    def _code(self) -> tuple[Path, Path]:
        """The folder or the one file that the job gets, and the script's path there."""
        folder = Path(self.source_dir or ".").expanduser().absolute()
        script = folder / Path(self.entry_point).expanduser()
        is_outside = not script.is_relative_to(folder) or ".." in script.relative_to(folder).parts
        if not script.is_file() or (self.source_dir and is_outside):
            raise ValueError(f"There is no file {self.entry_point} in {folder}. Code must be local.")
        if self.source_dir:
            return folder, script.relative_to(folder)
        # TI's local mode mounts the script's folder. We would copy it, and the working folder often holds the data.
        has_own_folder = self._is_local and script.parent != folder
        return script.parent if has_own_folder else script, Path(script.name)

    def _environment(self, site: Site) -> str | Document | None:
        if "environment" in self.overrides:
            return None
        asked = f"{self.framework_name}:{self.framework_version}"
        try:
            mapped: str | Document | None = site.target("image", asked)
        except UnmappedError:
            environment, version = self._stand_in(site)
        else:
            return mapped
        parts = zip(version.split("."), str(self.framework_version).split("."), strict=False)
        if any(has != wanted for has, wanted in parts) or self.py_version == "py2":
            where = f"the `{environment}` preset" if environment else "this Python"
            python = " on Python 3" if self.py_version == "py2" else ""
            log.warning(
                "The job gets %s, with %s%s, in place of %s.",
                where,
                f"version {version}" if version else "its own version",
                python,
                asked,
            )
        return environment

    def _stand_in(self, site: Site) -> tuple[str | None, str]:
        """The environment that stands in for TI's image, and the framework's version in it if that is known."""
        if self._is_local and find_spec(self._module):
            return None, next(map(installed_version, packages_distributions().get(self._module, ())), "")
        conda = next((each.conda for each in site.environments if each.name == self.framework_name), None)
        pinned = re.search(r"- (?:tensorflow(?:-cpu)?|pytorch|mxnet|scikit-learn)[>=]+(\d+(?:\.\d+)*)", conda or "")
        return self.framework_name, pinned[1] if pinned else ""


class TensorFlow(Framework):
    framework_name, _module, _usual_version = "tensorflow", "tensorflow", "2.1.0"
    _distributions = ("parameter_server", "mpi")

    def __init__(self, *args: Any, script_mode: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.script_mode = script_mode

    def fit(
        self,
        inputs: Inputs = None,
        wait: bool = True,
        logs: bool | None = None,
        job_name: str | None = None,
        run_tensorboard_locally: bool = False,
    ) -> None:
        """With `run_tensorboard_locally`, print the address of a TensorBoard that shows the job's outputs."""
        super().fit(inputs, False, logs, job_name)
        if run_tensorboard_locally:
            self._show_tensorboard()
        if wait:
            self.wait(logs=bool(logs))

    def _cloud_only(self) -> dict[str, object]:
        return super()._cloud_only() | {"script_mode": not self.script_mode}

    def _show_tensorboard(self) -> None:
        if self.job is None:
            print(f"For TensorBoard, run: tensorboard --logdir {shlex.quote(str(self.output_folder))}")
            return
        try:
            print(f"TensorBoard: {self.ti_session.client.viewers.open(self.job.id).url}", flush=True)
        except TrainshedError as error:  # the job goes on
            log.warning("TensorBoard did not start. %s", error.detail)


class PyTorch(Framework):
    framework_name, _module, _usual_version = "pytorch", "torch", "1.1.0"
    _distributions = ("mpi",)


class MXNet(Framework):
    framework_name, _module, _usual_version = "mxnet", "mxnet", "1.4.1"
    _distributions = ("parameter_server", "mpi")


class SKLearn(Framework):
    framework_name, _module, _usual_version = "sklearn", "sklearn", "0.20.3"

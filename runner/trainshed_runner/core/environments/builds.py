"""What the environments that are built from a file have in common."""

import contextlib
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ValidationError

from trainshed_proto.errors import BadInputError
from trainshed_proto.index_logins import variables_in
from trainshed_proto.launch import BUILD_CREDENTIAL
from trainshed_proto.requirements_file import lines_of
from trainshed_proto.spec import VariableName, VariableValue
from trainshed_runner.core.environments.build_cache import built_once
from trainshed_runner.core.environments.build_steps import StepFailedError, failing_as, run_step
from trainshed_runner.core.environments.bytecode import Compilation
from trainshed_runner.core.environments.package_caches import users_key, with_package_cache
from trainshed_runner.core.node_python import Installation, Python
from trainshed_runner.core.staging import Staging
from trainshed_runner.core.volumes import read_start
from trainshed_shared.sandbox import Bind

_SEEN_AT = PurePosixPath("/opt/trainshed/environment")
_LOGIN = re.compile(r"UV_INDEX_\w+_(USERNAME|PASSWORD)|GIT_SSH_(KEY|KNOWN_HOSTS)")
_REPORT_BYTES = 2**20


class Facts(BaseModel):
    """What steps/describe.py prints."""

    python: Python | None
    path: VariableValue
    variables: dict[VariableName, VariableValue]

    def installation(self, binds: Sequence[Bind]) -> Installation:
        return Installation(self.python, self.path, binds, self.variables)


@dataclass(frozen=True)
class Build:
    """Its result is shared by all jobs that have the same `content` and the same `variables`, secrets included.

    One that `is_private` serves only its user's jobs, and so can have that user's package cache.
    """

    staging: Staging
    title: str
    variables: Mapping[str, str]
    is_private: bool = False

    def once(self, content: Sequence[str], fill: Callable[[Bind], object], inner: str = "") -> tuple[Facts, Bind]:
        """`fill` makes an environment in the folder, or at `inner` in it."""

        def build(folder: Path) -> Facts:
            place = self.bind(folder, _SEEN_AT, read_only=False)
            with failing_as(f"The build from {self.title} failed. The job's log has all of its output."):
                with self._package_cache_in(folder):
                    fill(place)
                open_to_all(folder)
                return describe(self.staging, place.target / inner, [Bind(folder, place.target)])

        identity = [*content, *(f"{name}={value}" for name, value in sorted(self.variables.items()))]
        identity += [f"of {self.staging.replica_folders.cache_owner}"] * self.is_private
        folder, facts = built_once(self.staging, self.title, identity, Facts, build)
        environment = self.bind(folder, _SEEN_AT)
        if facts.python and (compiler := self.staging.compiler):
            store_key = users_key("bytecode", self.staging, self.variables) if self.is_private else None
            launch = self.staging.replica_folders.launch
            compiler.add(Compilation(launch, environment, environment.target / inner, store_key))
        return facts, environment

    def _package_cache_in(self, folder: Path) -> contextlib.AbstractContextManager[None]:
        return with_package_cache(self.staging, self.variables, folder) if self.is_private else contextlib.nullcontext()

    def bind(self, folder: Path, target: PurePosixPath, *, read_only: bool = True) -> Bind:
        """Installers write paths into scripts, so a job must see a folder where the build did."""
        has_sandbox = self.staging.replica_folders.host.sandbox
        return Bind(folder, target if has_sandbox else PurePosixPath(folder.absolute()), read_only)

    def install(self, action: str, places: Sequence[Bind], files: Mapping[str, str], *more: Bind) -> None:
        """Run an action of steps/packages.py, which is given the paths of `places`."""
        arguments = [action, uv_program().target, *(place.target for place in places)]
        binds = [*places, *more, uv_program()]
        run_step(self.staging, "packages", arguments, binds, files=files, variables=self.variables)


def uv_program() -> Bind:
    from uv import find_uv_bin

    return Bind.in_place(Path(find_uv_bin()))


def variables_for(staging: Staging, text: str) -> dict[str, str]:
    """The job's logins, and the variables that a file names. A registered environment lends its own."""
    launch, lines = staging.replica_folders.launch, "\n".join(lines_of(text))
    known = launch.spec.env | launch.spec.secret_env
    known |= {each.username: each.password for key, each in launch.credentials.items() if BUILD_CREDENTIAL in key}
    of_node = staging.replica_folders.host.network_variables
    for name in sorted(variables_in(lines) - known.keys() - of_node.keys()):
        if f"${{{name}}}" in lines or name.startswith("INDEX_LOGIN_"):
            raise BadInputError.at("environment", f"Its file uses the variable {name}. Give it under `secret_env`.")
    return logins_of_job(staging) | {name: known[name] for name in variables_in(lines) & known.keys()}


def logins_of_job(staging: Staging) -> dict[str, str]:
    """The job's variables that give the login of a named index, or a deploy key."""
    spec = staging.replica_folders.launch.spec
    return {name: value for name, value in (spec.env | spec.secret_env).items() if _LOGIN.fullmatch(name)}


def describe(staging: Staging, prefix: PurePosixPath, binds: Sequence[Bind]) -> Facts:
    printed = run_step(staging, "describe", [prefix], binds, quiet=True)
    try:
        return Facts.model_validate_json(printed.replace("\n", ""))  # a long line arrives folded
    except ValidationError as error:
        raise StepFailedError(f"Activating it went wrong: {error.errors()[0]['msg']}") from None


def open_to_all(folder: Path) -> None:
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)  # jobs are other users than the build


def read_report(folder: Path, name: str) -> bytes:
    return read_start(folder, PurePosixPath(name), _REPORT_BYTES)

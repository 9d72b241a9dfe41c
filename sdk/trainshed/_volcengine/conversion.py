"""Turns a Volcengine job file into a native one."""

import contextlib
import math
import posixpath
import re
from collections.abc import Iterator

from trainshed._job_file import Conversion, WrittenFile
from trainshed._site import Place, Site, UnmappedError
from trainshed._volcengine.code import code_keys
from trainshed._volcengine.flavors import usual_resources
from trainshed._volcengine.policies import policies
from trainshed._volcengine.task import Role, Storage, Task
from trainshed_proto.documents import Document, merge
from trainshed_proto.errors import BadInputError, FieldError
from trainshed_proto.mappings import NOTHING
from trainshed_proto.spec import JobSpec
from trainshed_proto.validation import validate


def convert(written: WrittenFile, site: Site) -> Conversion:
    """Native keys in the file, as --set adds them, override. A name that is not mapped stays as it was written."""
    native = {key: value for key, value in written.document.items() if key in JobSpec.model_fields}
    task = validate(Task, {key: value for key, value in written.document.items() if key not in native})
    return _Converter(task, native, written, site).convert()


class _Converter:
    def __init__(self, task: Task, native: Document, written: WrittenFile, site: Site) -> None:
        self._task, self._native, self._written, self._site = task, native, written, site
        self._result = Conversion(job={}, ignored=list(task.unused()), holds_secrets=task.holds_secrets)

    def convert(self) -> Conversion:
        task, native = self._task, self._native
        if not task.entrypoint.strip() and not native.keys() & {"command", "model"}:
            raise BadInputError.at("Entrypoint", "This is required. Add the command to run.")
        job = {
            "name": task.task_name,
            "description": task.description,
            "tags": task.tags,
            "layout": "volcengine",
            "queue": None if "queue" in native else self._queue(),
            "environment": None if "environment" in native else self._environment(),
            **code_keys(task, self._written, self._result.notices.append),
            "command": f"{task.entrypoint.rstrip()} {task.args}".strip(),
            **({} if "roles" in native else self._roles()),
            "mounts": self._mounts(),
            **policies(task, self._result.ignored.append),
        }
        if native.get("layout", "volcengine") != "volcengine":  # as an exported job may have
            job.pop("code_mount", None)
        job = merge(job, {key: value for key, value in native.items() if key != "mounts"})
        self._result.job = {key: value for key, value in job.items() if value not in (None, "", [], {})}
        return self._result

    @contextlib.contextmanager
    def _mapping(self, key: str, override: str) -> Iterator[None]:
        try:
            yield
        except UnmappedError as error:
            advice = f"For this job alone, add `--set {override}`."
            self._result.unmapped.append(FieldError(field=key, message=f"{error.detail} {advice}"))

    def _queue(self) -> str | None:
        task = self._task
        names = {
            "ResourceQueueName": task.resource_queue_name,
            "ResourceQueueID": task.resource_queue_id,
            "ResourceGroupID": task.resource_group_id,
        }
        key = next((key for key, name in names.items() if name), None)
        if key is None:
            return None
        with self._mapping(key, "queue=NAME"):
            return str(self._site.target("queue", names[key], here=self._site.queues))
        return _as_name(names[key])

    def _environment(self) -> str | Document | None:
        image, login = self._task.image_url or self._task.image, self._task.image_credential
        if not image:
            return None
        environment: str | Document | None = _as_name(image)
        with self._mapping("ImageUrl" if self._task.image_url else "Image", "environment=NAME"):
            environment, notice = self._site.environment(image)
            self._result.notices += filter(None, [notice])
        if login.registry_token and environment == {"image": image}:  # never for another registry
            return {"image": image, "username": login.registry_username, "password": login.registry_token}
        if login.registry_token:
            self._result.ignored.append("ImageCredential")
        return environment

    def _roles(self) -> Document:
        roles: Document = {}
        for index, role in enumerate(self._task.task_role_specs or [Role()]):
            key, name = f"TaskRoleSpecs.{index}", role.role_name.lower().replace("_", "-")
            if name in roles:
                raise BadInputError.at(f"{key}.RoleName", f"The role `{name}` is given twice. Keep one.")
            own = self._native.get("resources") if "resources" in self._native else self._resources(key, role)
            roles[name] = {"replicas": role.role_replicas, "resources": own or {}}
        return dict(roles["worker"]) if list(roles) == ["worker"] else {"roles": roles}

    def _resources(self, key: str, role: Role) -> Document:
        flavor, resources = role.flavor or role.resource_spec_id, Document()
        if claim := role.flexible_resource_claim:
            resources = self._amounts(f"{key}.FlexibleResourceClaim.GpuType", claim.gpu_type)
            resources |= _given(claim.cpu, claim.memory_gib, claim.gpu_count)
        elif (spec := role.resource_spec) and flavor.lower() in ("", "custom"):
            resources = self._amounts(f"{key}.ResourceSpec.Family", spec.family)
            resources |= _given(spec.cpu, spec.memory, spec.gpu_num)
        elif flavor:
            resources = {"flavor": _as_name(flavor)}
            with self._mapping(f"{key}.Flavor", "resources.cpu=N"):
                resources = self._site.resources("flavor", flavor, usual=usual_resources(flavor))
        if 0 < role.gpu_rate < 1 and resources.keys() & {"gpu", "flavor"}:
            resources["gpu"] = math.ceil(round(role.gpu_rate * 100, 6)) / 100
        elif 0 < role.gpu_rate < 1:
            self._result.ignored.append(f"{key}.GpuRate (the flavor has no GPU)")
        return {
            name: int(value) if isinstance(value, float) and value.is_integer() else value
            for name, value in resources.items()
        }

    def _amounts(self, key: str, hardware: str) -> Document:
        """A family or a GPU type means something only if it is mapped like a flavor."""
        resources = self._site.resources("flavor", hardware, usual={}) if hardware else {}
        if hardware and not resources:
            self._result.ignored.append(key)
        return resources

    def _mounts(self) -> Document:
        """What an override leaves out, such as the path, still comes from the file."""
        overrides, mounts = self._native.get("mounts", {}), Document()
        if not isinstance(overrides, dict):
            return {}
        for index, storage in enumerate(self._task.storages):
            point, key = posixpath.normpath(storage.mount_path), f"Storages.{index}"
            if point in mounts:
                raise BadInputError.at(f"{key}.MountPath", f"{point} is given twice. Keep one.")
            override = overrides.get(point, {})
            mounts[point] = self._mount(key, point, storage, override) if isinstance(override, dict) else None
        return {point: mount for point, mount in (overrides | mounts).items() if mount}

    def _mount(self, key: str, point: str, storage: Storage, override: Document) -> Document | None:
        name = storage.bucket or storage.vepfs_id or storage.nas_id or storage.nas_addr or storage.type
        path = (storage.prefix or storage.sub_path).strip("/")
        place: Place | None = Place(_as_name(name), path, is_writable=True)
        if "storage" in override:
            place = Place(override["storage"], path, self._site.is_writable(override["storage"]))
        else:
            with self._mapping(key, f"mounts.{point}.storage=NAME"):
                place = self._site.place(name, path)
        if place is None:
            self._result.ignored.append(f"{key} ({name} is mapped to {NOTHING})")
            return None
        if not storage.read_only and not place.is_writable:
            self._result.notices.append(f"{point} is read-only here. Write results to $TRAINSHED_OUTPUT_DIR.")
        read_only = storage.read_only or not place.is_writable
        return {"storage": place.storage, "path": place.path, "read_only": read_only} | override


def _given(cpu: float, gibibytes: float, gpus: float) -> Document:
    memory = f"{round(gibibytes * 1024)}Mi" if gibibytes % 1 else f"{round(gibibytes)}Gi"
    amounts = {"cpu": cpu, "memory": gibibytes and memory, "gpu": gpus}
    return {name: amount for name, amount in amounts.items() if amount}


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text).strip(".-")[:100] or "unnamed"

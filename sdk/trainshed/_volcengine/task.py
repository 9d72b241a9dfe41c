"""A Volcengine job file, as far as it has a meaning here. Every other key is kept, so that it can be reported."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_pascal

from trainshed._volcengine.spelling import folded
from trainshed_proto.base import BaseModel
from trainshed_proto.fields import Duration, Text

Word = Annotated[Text, AfterValidator(str.strip)]
Words = Annotated[
    list[Word],
    BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value),
    AfterValidator(lambda words: [word for word in words if word]),
]
TimeLimit = Annotated[Duration, BeforeValidator(lambda time: "0" if str(time).strip() == "-1" else time)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="allow", alias_generator=to_pascal, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, data: Any) -> Any:
        """Templates leave unused keys in place, empty."""
        if not isinstance(data, dict):
            return data
        spellings = {folded(name): field.alias for name, field in cls.model_fields.items()}
        respelt = {spellings.get(folded(key), str(key)): value for key, value in data.items()}
        return {key: value for key, value in respelt.items() if value not in (None, "")}

    def unused(self, prefix: str = "") -> Iterator[str]:
        """The keys that ask for something and are not read, as dotted paths."""
        yield from (prefix + key for key, value in (self.model_extra or {}).items() if _asks_for_something(value))
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            parts = (
                {f".{index}.": item for index, item in enumerate(value)} if isinstance(value, list) else {".": value}
            )
            for step, part in parts.items():
                if isinstance(part, _Section):
                    yield from part.unused(f"{prefix}{field.alias}{step}")


def _asks_for_something(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_asks_for_something, value.values() if isinstance(value, dict) else value))
    return str(value).lower() not in ("none", "", "false", "0")


class Variable(_Section):
    name: Word = ""
    value: Text = ""
    is_private: bool = False


def _variables(value: object) -> object:
    """Early files list them as `NAME=VALUE`."""
    if not isinstance(value, list):
        return value
    return [
        dict(zip(("Name", "Value"), each.split("=", 1), strict=False)) if isinstance(each, str) else each
        for each in value
    ]


class ImageCredential(_Section):
    registry_username: Text = ""
    registry_token: Text = ""


class ResourceSpec(_Section):
    family: Word = ""
    cpu: float = Field(0, alias="CPU")
    memory: float = 0
    gpu_num: float = Field(0, alias="GPUNum")


class ResourceClaim(_Section):
    gpu_type: Word = ""
    cpu: float = 0
    memory_gib: float = Field(0, alias="MemoryGiB")
    gpu_count: float = 0


class Role(_Section):
    role_name: Word = "worker"
    role_replicas: int = 1
    flavor: Word = ""
    resource_spec_id: Word = ""  # the API's name for the flavor
    gpu_rate: float = Field(0, ge=0, le=1)
    resource_spec: ResourceSpec | None = None
    flexible_resource_claim: ResourceClaim | None = None


class RetryOptions(_Section):
    enable_retry: bool = False
    max_retry_times: int = Field(5, ge=0)
    interval_seconds: Duration | None = None
    policy_sets: Words = []


class Diagnosis(_Section):
    name: Word = ""
    enable: bool = False
    python_detection_interval: Duration = "60m"
    log_detection_interval: Duration = "30m"


class Storage(_Section):
    type: Word = ""
    mount_path: Word
    bucket: Word = ""
    prefix: Word = ""
    vepfs_id: Word = ""
    nas_id: Word = ""
    nas_addr: Word = ""
    sub_path: Word = ""
    read_only: bool = False


class Task(_Section):
    task_name: Word = ""
    description: Text = ""
    tags: Words = []
    entrypoint: Text = ""
    args: Annotated[
        Text, BeforeValidator(lambda args: " ".join(map(str, args)) if isinstance(args, list) else args)
    ] = ""
    user_code_path: Word = ""
    remote_mount_code_path: Word = "/root/code"
    envs: Annotated[list[Variable], BeforeValidator(_variables)] = []
    image_url: Word = ""
    image: Word = ""
    image_credential: ImageCredential = ImageCredential()
    resource_queue_name: Word = ""
    resource_queue_id: Word = Field("", alias="ResourceQueueID")
    resource_group_id: Word = Field("", alias="ResourceGroupID")
    framework: Word = "Custom"
    task_role_specs: list[Role] = []
    active_deadline_seconds: TimeLimit = "0"
    delay_exit_time_seconds: Duration = "0"
    access_type: Word = ""
    access_users: Words = []
    priority: int = 0
    preemptible: bool = False
    retry_options: RetryOptions = RetryOptions()
    diag_options: list[Diagnosis] = []
    enable_tensor_board: bool = False  # which every job has here
    storages: list[Storage] = []

    @property
    def holds_secrets(self) -> bool:
        return bool(self.image_credential.registry_token) or any(each.is_private for each in self.envs)

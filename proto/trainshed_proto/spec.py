"""The job file, which is also the body of `POST /api/v1/jobs`."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import InitErrorDetails

from trainshed_proto.command import check_room_for_arguments
from trainshed_proto.environments import EnvironmentSource
from trainshed_proto.fields import (
    Delay,
    Description,
    Duration,
    JobKind,
    JobReference,
    Line,
    Name,
    Strict,
    Tags,
    matching,
    not_masked,
    text_of,
)
from trainshed_proto.globs import AllNoneOrGlobs
from trainshed_proto.hyperparameters import HyperparameterStyle, ParameterName, Value, WrittenValue, flattened
from trainshed_proto.job_keys import Key, declared_keys
from trainshed_proto.limits import REPLICAS
from trainshed_proto.networks import JobNetwork
from trainshed_proto.publications import NewPublication
from trainshed_proto.resources import Resources
from trainshed_proto.retries import RetryPolicy
from trainshed_proto.sources import CodeSource, DataSource, JobData, JobWeights, ModelReference, PretrainedSource
from trainshed_proto.storages import MountPoint, StorageMount, StorageSource
from trainshed_proto.tuning import DumpRequest, ProfileRequest
from trainshed_proto.visibility import Visibility
from trainshed_proto.watches import Watch

Framework = Literal["single", "pytorch", "tensorflow", "mxnet", "byteps", "mpi", "mindspore", "ray", "custom"]
Layout = Literal[
    "native", "openi", "openi-npu", "c2net", "c2net-npu", "modelarts", "modelarts-obs", "ti", "sagemaker", "volcengine"
]


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, dict) else value


def _one_or_many_names(value: object) -> object:
    return [value] if isinstance(value, str) else value


def is_reserved_variable(name: str) -> bool:
    return name.startswith("TRAINSHED_") or name in ("CUDA_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES")


def _not_reserved(name: str) -> str:
    if is_reserved_variable(name):
        raise ValueError("The platform sets this variable. Remove it; devices are asked for under `resources`.")
    return name


Command = Annotated[Value, matching(r"(?s).*\S.*", "Give the command to run, like `python train.py`.")]
VariableName = Annotated[
    str,
    matching(r"[A-Za-z_][A-Za-z0-9_]{0,199}", "Use letters, digits and `_`, and start with a letter."),
    AfterValidator(_not_reserved),
]
VariableValue = Annotated[Value, BeforeValidator(lambda value: "" if value is None else value)]
Channel = Annotated[
    str, matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", "A channel is named with letters, digits, `_` and `-`.")
]
FolderName = Annotated[
    Line, matching(r"(?!\.\.?\Z)[^/:]{1,80}", "Give a folder's name of up to 80 characters, without `/` or `:`.")
]


RoleName = Annotated[
    str, matching(r"[a-z]([a-z0-9-]{0,30}[a-z0-9])?", "A role is named like a host: small letters, digits and `-`.")
]


class RoleSpec(Strict):
    replicas: int = Field(1, ge=0, le=REPLICAS, description="How many of this role run.")
    resources: Resources | None = Field(
        None,
        description="They replace the job's amounts. The job's `arch`, `labels`, `cluster`, `node` and device types "
        "still hold.",
    )
    command: Command | None = Field(None, description="Else the job's.")


def _role_shorthands(roles: object) -> object:
    """`worker: 2` is short for `worker: {replicas: 2}`, and a bare name for one replica."""
    if not isinstance(roles, dict):
        return roles
    return {name: {"replicas": role} if isinstance(role, int | str | None) else role for name, role in roles.items()}


class Arguments(Strict):
    """The names of the arguments through which the script takes its folders, as `--name=PATH`."""

    output: ParameterName | None = Field(None, description="The argument for the output folder.")
    pretrained: ParameterName | None = Field(None, description="The argument for the weights.")
    datasets: dict[Channel, ParameterName] = Field({}, max_length=50, description="For each channel, its argument.")
    as_variables: bool = Field(False, description="The folders come in variables of these names instead.")


class JobSpec(Strict):
    # A field's `Key` says how the platform treats it: see job_keys.py.

    # What it is called, and where it waits
    name: Annotated[
        Annotated[Line, text_of(at_least=1, at_most=200)] | None,
        Key(written_as="text", volcengine="TaskName", column=True, compared="never"),
    ] = Field(
        None, description="It need not be unique, and commands take it in place of the id. Else one is generated."
    )
    description: Annotated[
        Description, Key(written_as="text", volcengine="Description", column=True, compared="never")
    ] = Field("", description="For finding the job again.")
    tags: Annotated[Tags, Key(volcengine="Tags", column=True, compared="never", recorded_from_local_run=True)] = Field(
        [], description="For finding the job again, and for acting on several."
    )
    kind: Annotated[JobKind, Key(column=True)] = Field(
        "training", description="Lists are filtered by it, and a queue may give each kind its own priorities."
    )
    project: Annotated[Name, Key(kept_by_evaluation=True, column=True, compared="never")] = Field(
        "default", description="`trainshed project create` adds one."
    )
    queue: Annotated[
        Name,
        Key(
            volcengine="ResourceQueueName",
            kept_by_evaluation=True,
            column=True,
            compared="never",
            recorded_from_local_run=True,
        ),
    ] = Field("default", description="The queue whose quota and limits hold for it.")
    priority: Annotated[int, Key(volcengine="Priority", changes_at_resume=True, column=True, compared="never")] = Field(
        4,
        ge=1,
        le=9,
        description="Higher starts first. The queue may set another default, and keep the high ones for some users.",
    )
    after: Annotated[
        list[JobReference],
        BeforeValidator(_one_or_many_names),
        Key(compared="never", refused_locally="Run those jobs first, and remove this key."),
    ] = Field(
        [],
        max_length=100,
        description="It joins the line when these jobs or sweeps have succeeded, and fails if one of them does not.",
    )

    # What it runs, and on which files
    model: Annotated[
        ModelReference | None,
        Key(
            in_registry=True,
            kept_by_evaluation=True,
            refused_locally="Give the job its own `code` and `command`, and remove this key.",
        ),
    ] = Field(None, description="A model version, as `NAME`, `NAME@2` or `NAME@ALIAS`. It fills in the other keys.")
    code: Annotated[
        CodeSource | None,
        Key(
            replaced_whole=True, local_path="code", volcengine="UserCodePath", in_registry=True, kept_by_evaluation=True
        ),
    ] = Field(
        None,
        description="A folder, a script or an archive, relative to the job file. Or `{git: URL, ref: main}`, or "
        "`{upload: ID}`.",
    )
    command: Annotated[Command, Key(written_as="text", volcengine="Entrypoint", from_model=True, in_lineage=True)] = (
        Field(
            "",
            description="Run by bash in the code's folder. A line that fails ends the job. Required, unless the "
            "model or every role gives one.",
        )
    )
    hyperparameters: Annotated[
        dict[ParameterName, WrittenValue],
        Field(max_length=1000),
        BeforeValidator(flattened),
        Key(written_as="map_of_text", nested=True, in_lineage=True, compared="never", recorded_from_local_run=True),
    ] = Field(
        {},
        description="Passed as typed and in order, at the command's end or at `{hyperparameters}`. `{NAME}` places "
        "one. Nested maps make dotted names.",
    )
    # Jobs that were stored before `{NAME}` had a meaning have no style, so their braces stay as they are.
    hyperparameter_style: Annotated[HyperparameterStyle | None, Key(from_model=True)] = Field(
        None, description="Else `flags`, which gives `--name=value`. `hydra` gives `name=value`, and `env` variables."
    )
    datasets: Annotated[
        dict[Channel, DataSource], Key(local_path="datasets", in_registry=True, in_lineage=True, compared="by_key")
    ] = Field(
        {},
        max_length=50,
        description="What each channel holds, read-only in `/data/CHANNEL`: `NAME[@VERSION]`, `{path: ./data}`, "
        "`{storage: NAME, path: P}`, `{job: ID, path: P}` or `{upload: ID}`. A bare name is pinned to its"
        " latest version at submission. `unpack: false` leaves a local archive packed.",
    )
    pretrained: Annotated[
        list[PretrainedSource],
        BeforeValidator(_one_or_many),
        Key(
            in_registry=True,
            in_lineage=True,
            refused_locally="Download the weights, and give them under `datasets` as {path: DIR}.",
        ),
    ] = Field(
        [],
        max_length=20,
        description="Weights, read-only in `/pretrained`: `{job: ID}` or `{model: NAME@V}`, or a list of those. Each "
        "may have a `path` to one file or folder. A job that has not ended is waited for.",
    )
    arguments: Annotated[Arguments, Key(from_model=True, compared="by_leaf")] = Field(
        Arguments(), description="Passes the job's folders to the script, as `--name=PATH`."
    )
    mounts: Annotated[
        dict[MountPoint, StorageMount],
        Key(
            volcengine="Storages",
            in_registry=True,
            compared="by_key",
            refused_locally="Give the folder under `datasets` as {path: DIR}, and remove this key.",
        ),
    ] = Field(
        {},
        max_length=20,
        description="For each path in the job, `{storage: NAME, path: P}`. It is read-only, unless it is a shared "
        "folder with `read_only: false`.",
    )
    output: Annotated[
        StorageSource | None,
        Key(
            replaced_whole=True,
            in_registry=True,
            compared="never",
            refused_locally="Remove this key, and choose a folder with --output DIR.",
        ),
    ] = Field(
        None,
        description="`{storage: NAME, path: P}`, which also gets the code, log and outputs as plain files when an "
        "attempt ends.",
    )

    # What the script finds around it
    environment: Annotated[
        EnvironmentSource | None,
        Key(
            replaced_whole=True,
            local_path="environment",
            volcengine="ImageUrl",
            in_registry=True,
            kept_by_evaluation=True,
        ),
    ] = Field(
        None,
        description="A name, `{requirements: FILE}`, `{uv: FOLDER}` with optional `extras` and `groups`, `{conda: "
        "FILE}`, or `{image: IMAGE}` with optional `username` and `password`. Else the node's Python.",
    )
    env: Annotated[
        dict[VariableName, VariableValue],
        Key(written_as="map_of_text", volcengine="Envs", kept_by_evaluation=True, compared="by_leaf"),
    ] = Field(
        {},
        max_length=500,
        description="Variables, in which `$NAME` is filled in. One that is plainly a credential moves to "
        "`secret_env`. `TRAINSHED_*`, `CUDA_VISIBLE_DEVICES` and `ASCEND_RT_VISIBLE_DEVICES` are refused.",
    )
    secret_env: Annotated[
        dict[VariableName, Annotated[VariableValue, AfterValidator(not_masked)]],
        Key(written_as="map_of_text", volcengine="Envs", secret=True),
    ] = Field(
        {},
        max_length=100,
        repr=False,
        description="Variables that are stored encrypted, shown only to the job's owner, and masked in the log.",
    )
    plain_env: Annotated[list[VariableName], Key(kept_by_evaluation=True, compared="never")] = Field(
        [], max_length=500, description="Variables under `env` that only look like credentials, and may be shown."
    )
    layout: Annotated[Layout, Key(from_model=True, kept_by_evaluation=True)] = Field(
        "native", description="The platform whose folders, variables and arguments the job gets."
    )
    code_name: Annotated[
        FolderName | None, Key(volcengine="UserCodePath", from_model=True, kept_by_evaluation=True)
    ] = Field(None, description="The code's folder, where the layout names it.")
    code_mount: Annotated[
        MountPoint | None, Key(volcengine="RemoteMountCodePath", from_model=True, kept_by_evaluation=True)
    ] = Field(None, description="Where `volcengine` puts the code. Else /root/code.")

    # What it needs of the nodes
    framework: Annotated[Framework, Key(volcengine="Framework", from_model=True)] = Field(
        "single", description="It decides the roles, and the variables through which the replicas meet."
    )
    resources: Annotated[Resources, Key(volcengine="TaskRoleSpecs", changes_at_resume=True, compared="by_leaf")] = (
        Field(Resources(), description="What each replica gets, and where it may run.")
    )
    replicas: Annotated[Annotated[int, Field(ge=1, le=REPLICAS)] | None, Key(volcengine="TaskRoleSpecs")] = Field(
        None, description="Short for that many workers."
    )
    roles: Annotated[
        dict[RoleName, RoleSpec], BeforeValidator(_role_shorthands), Key(volcengine="TaskRoleSpecs", compared="by_leaf")
    ] = Field(
        {},
        max_length=20,
        description="The replicas of each of the framework's roles. `worker: 4` is short for `worker: {replicas: 4}`.",
    )
    processes_per_replica: int = Field(
        1, ge=1, le=256, description="With more than 1, the platform runs the command that many times on each worker."
    )
    network: JobNetwork | None = Field(
        None,
        description="Else `private`, or `host` if it holds devices on several nodes. Its queue must permit `host`.",
    )
    ports: Annotated[list[Annotated[int, Field(ge=1, le=65535)]], Key(compared="never")] = Field(
        [],
        max_length=20,
        description="Those of its first replica's web pages, which `job open` offers to all who may see the job.",
    )

    # How it ends, and what is kept
    save_workdir: Annotated[AllNoneOrGlobs, Key(compared="never")] = Field(
        True,
        description="Whether what the job changes beside its code is saved, under `workdir/`. A list of globs, read "
        "as in .gitignore, saves only those files.",
    )
    publish: Annotated[
        NewPublication | None,
        Key(in_registry=True, compared="never", refused_locally="Leave it out with --set publish=."),
    ] = Field(None, description="Make a model version of its weights when it has succeeded.")
    resumable: Annotated[bool, Key(from_model=True, changes_at_resume=True)] = Field(
        False,
        description="The script continues from the outputs that it finds. Each later attempt then starts with the "
        "last complete checkpoint.",
    )
    preemptible: Annotated[bool, Key(volcengine="Preemptible", column=True, compared="never")] = Field(
        False, description="It may borrow other queues' idle quota, and be evicted."
    )
    on_preempt: Annotated[Literal["requeue", "suspend", "stop"], Key(volcengine="RetryOptions", compared="never")] = (
        Field(
            "requeue",
            description="`requeue` keeps its place in line, `suspend` freezes it on its node, and `stop` ends it.",
        )
    )
    max_runtime: Annotated[Duration | None, Key(volcengine="ActiveDeadlineSeconds", changes_at_resume=True)] = Field(
        None,
        description="Like `90m` or `3d`; 0 means none. Its attempts are summed, except preempted ones of a job that "
        "cannot resume. Its queue's limit holds too.",
    )
    on_time_limit: Annotated[Literal["fail", "requeue"], Key(changes_at_resume=True, column=True, compared="never")] = (
        Field("fail", description="With `requeue`, its queue's limit ends only the attempt. It must be `resumable`.")
    )
    stop_grace: Annotated[Duration, Key(changes_at_resume=True, compared="never")] = Field(
        "30s", description="The time between SIGTERM and the kill. Its queue's `max_stop_grace` cuts a longer one."
    )
    retain: Annotated[Delay | None, Key(volcengine="DelayExitTimeSeconds", compared="never")] = Field(
        None, description="How long a replica's folders stay after its end, for a shell. At most `30d`."
    )
    retry: Annotated[RetryPolicy, Key(volcengine="RetryOptions", changes_at_resume=True, compared="never")] = Field(
        None,
        description="`retry: 2` is short for `{max: 2}`, and `false` for none. Else a `resumable` job is retried 3 "
        "times after a lost node, and any other never.",
    )
    watch: Annotated[Watch | None, Key(volcengine="DiagOptions", compared="never")] = Field(
        None, description="Notices hangs and lost processes, and checks the nodes after a failure."
    )

    # What helps to tune it
    log_metrics: Annotated[
        dict[Annotated[Line, text_of(at_least=1, at_most=250)], Annotated[Line, text_of(at_most=500)]],
        Key(written_as="map_of_text", compared="never"),
    ] = Field({}, max_length=20, description="For each metric, a pattern that finds its number in a printed line.")
    dump: Annotated[DumpRequest, Key(changes_at_resume=True, compared="never")] = Field(
        None, description="Keep the tensors of some steps among the outputs. `true` gives the defaults."
    )
    profile: Annotated[ProfileRequest, Key(changes_at_resume=True, compared="never")] = Field(
        None, description="Keep a profile among the outputs. `true` gives the defaults."
    )
    compile_cache: Annotated[Literal["keep", "off", "reset"] | None, Key(changes_at_resume=True, compared="never")] = (
        Field(
            None,
            description="`keep` starts with what its owner's jobs compiled, and is the default for a job that can "
            "compile. `off` neither restores nor keeps that, and `reset` empties it first.",
        )
    )

    # Who sees it
    visibility: Annotated[
        Visibility,
        Key(volcengine="AccessUsers", kept_by_evaluation=True, compared="never", recorded_from_local_run=True),
    ] = Field(
        "queue",
        description="`everyone`, `queue` for its queue's members, `private`, or `{users: [NAME]}`. If left out, only "
        "those who can also see all that it reads.",
    )
    max_visibility: Visibility | None = Field(
        None, description="Takes the place of `queue` when `visibility` is left out. The job's inputs still narrow it."
    )

    @field_validator("command", mode="wrap")
    @classmethod
    def _may_be_left_to_the_roles(cls, command: object, check: Callable[[object], str]) -> str:
        return "" if command == "" else check(command)  # as the stored file has it

    @field_validator("datasets")
    @classmethod
    def _channels_differ_as_variables(cls, datasets: dict[str, Any]) -> dict[str, Any]:
        if len({channel_variable(channel) for channel in datasets}) < len(datasets):
            raise ValueError("Two channels differ only in case or in `-` and `_`. Rename one.")
        return datasets

    @field_validator("secret_env", mode="before")
    @classmethod
    def _no_secret_in_a_name(cls, secrets: Any) -> Any:
        # YAML reads `{TOKEN=abc}` as one name, and the error for a bad name would repeat it.
        if isinstance(secrets, dict) and any(re.search(r"[=:\s]", str(name)) for name in secrets):
            raise ValueError("Write each secret as `NAME: value`, with a space after the colon.")
        return secrets

    @field_validator("secret_env")
    @classmethod
    def _secret_or_plain(cls, secrets: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        if both := secrets.keys() & info.data.get("env", {}).keys():
            raise ValueError(f"{min(both)} is also under `env`. Keep one.")
        return secrets

    @field_validator("roles")
    @classmethod
    def _roles_or_replicas(cls, roles: dict[str, RoleSpec], info: ValidationInfo) -> dict[str, RoleSpec]:
        if roles and info.data.get("replicas"):
            raise ValueError("`replicas` is short for `roles: {worker: {replicas: N}}`. Keep one of the two.")
        return roles

    @model_validator(mode="after")
    def _commands_can_run(self) -> Self:
        commands = {("roles", name, "command"): role.command for name, role in self.roles.items() if role.command}
        every_role_has_one = 0 < len(commands) == len(self.roles)
        for place, command in [(("command",), self.command), *commands.items()]:
            try:
                if not command and not self.model and not every_role_has_one:
                    raise ValueError("This is required, unless the job names a `model`. Add it.")
                # A model may yet say that the hyperparameters are variables.
                if command and self.hyperparameter_style != "env" and (self.hyperparameter_style or not self.model):
                    check_room_for_arguments(command, self.hyperparameters, has_others=self.arguments != Arguments())
            except ValueError as error:
                finding = InitErrorDetails(type="value_error", loc=place, input=None, ctx={"error": error})
                raise ValidationError.from_exception_data("JobSpec", [finding]) from None
        return self

    @property
    def job_sources(self) -> list[tuple[str, JobData | JobWeights]]:
        """The inputs that are other jobs' outputs, each with the field that names it."""
        sources = [(f"datasets.{channel}", source) for channel, source in self.datasets.items()]
        named = [*sources, *(("pretrained", source) for source in self.pretrained)]
        return [(field, source) for field, source in named if isinstance(source, JobData | JobWeights)]

    @property
    def jobs_named(self) -> list[str]:
        return [*self.after, *(source.job for _, source in self.job_sources)]

    def command_of(self, role: str) -> str:
        return (role in self.roles and self.roles[role].command) or self.command

    def to_document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def as_written(self) -> dict[str, Any]:
        """Without the defaults, so that a model's can take their place."""
        return self.model_dump(mode="json", exclude_unset=True)

    def without_secrets(self) -> Self:
        blank = {name: type(self).model_fields[name].default for name in keys_where(lambda key: key.secret)}
        return self.model_copy(update=blank)


JOB_KEYS = declared_keys(JobSpec)


def keys_where(has_property: Callable[[Key], object]) -> list[str]:
    """The names of the job keys that have a property, in the order of their fields."""
    return [name for name, key in JOB_KEYS.items() if has_property(key)]


def channel_variable(channel: str) -> str:
    return channel.upper().replace("-", "_")

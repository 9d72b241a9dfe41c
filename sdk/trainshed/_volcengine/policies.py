"""The parts of a Volcengine job file that mean the same on any server."""

from collections.abc import Callable

from trainshed._volcengine.spelling import folded
from trainshed._volcengine.task import Task
from trainshed_proto.documents import Document
from trainshed_proto.errors import BadInputError
from trainshed_proto.spec import is_reserved_variable
from trainshed_proto.units import format_duration, parse_duration

Ignore = Callable[[str], None]

# The first name for each is the one that is exported.
FRAMEWORKS = {
    "Custom": "custom",
    "PyTorchDDP": "pytorch",
    "TensorFlowPS": "tensorflow",
    "MXNet": "mxnet",
    "BytePS": "byteps",
    "MPI": "mpi",
    "Ray": "ray",
    "PyTorch": "pytorch",
    "TensorFlow": "tensorflow",
    "Horovod": "mpi",
}
ACCESS_TYPES = {"Public": "everyone", "Queue": "queue", "Private": "private"}
RETRY_CAUSES = {
    "Failed": "failed",
    "MachineFailure": "node_lost",
    "LogDetectionFailed": "hang",
    "PythonDetectionFailed": "process_lost",
    "VecclHangDetectionFailed": "hang",
}
RECLAIMED = "InstanceReclaimed"


def policies(task: Task, ignore: Ignore) -> Document:
    """The native keys for the task's framework, variables, limits and policies. None or empty means not asked for."""
    return {
        "framework": _one_of(FRAMEWORKS, "Framework", task.framework),
        **_variables(task, ignore),
        "priority": task.priority or None,
        **_preemption_and_retry(task, ignore),
        "watch": _watch(task, ignore),
        "max_runtime": _duration(task.active_deadline_seconds),
        "retain": _duration(task.delay_exit_time_seconds),
        "visibility": _visibility(task, ignore),
    }


def _one_of(choices: dict[str, str], key: str, word: str) -> str:
    if found := {folded(name): value for name, value in choices.items()}.get(folded(word)):
        return found
    raise BadInputError.at(key, f"`{word}` is not known. Use one of: {', '.join(choices)}.")


def _duration(text: str) -> str | None:
    seconds = parse_duration(text)
    short = format_duration(seconds)
    return (short if parse_duration(short) == seconds else text) if seconds else None


def _variables(task: Task, ignore: Ignore) -> Document:
    env, secret_env = {}, {}
    for name, variable in {each.name: each for each in task.envs if each.name}.items():
        if is_reserved_variable(name):
            ignore(f"Envs.{name} (the platform sets it)")
        elif variable.is_private:
            secret_env[name] = variable.value
        else:
            env[name] = variable.value
    return {"env": env, "secret_env": secret_env}


def _preemption_and_retry(task: Task, ignore: Ignore) -> Document:
    options, causes = task.retry_options, {folded(name): cause for name, cause in RETRY_CAUSES.items()}
    asked = (options.policy_sets or ["Failed"]) if options.enable_retry and options.max_retry_times else []
    for name in asked:
        if folded(name) not in (*causes, folded(RECLAIMED)):
            ignore(f"RetryOptions.PolicySets.{name}")
    keys: Document = {}
    if task.preemptible:
        keys |= {"preemptible": True, "on_preempt": "requeue" if folded(RECLAIMED) in map(folded, asked) else "stop"}
    if when := list(dict.fromkeys(causes[folded(name)] for name in asked if folded(name) in causes)):
        interval = {"interval": _duration(options.interval_seconds) or "0s"} if options.interval_seconds else {}
        keys["retry"] = {"max": options.max_retry_times, **interval, "when": when}
    return keys


def _watch(task: Task, ignore: Ignore) -> Document:
    watch: Document = {}
    for option in (each for each in task.diag_options if each.enable):
        match folded(option.name):
            case "environmentaldiagnosis":
                watch["diagnose"] = True
            case "pythondetection":
                watch["processes"] = _duration(option.python_detection_interval) or "1h"
            case "logdetection":
                watch["hang"] = _duration(option.log_detection_interval) or "30m"
            case _:
                ignore(f"DiagOptions.{option.name}")
    return watch


def _visibility(task: Task, ignore: Ignore) -> str | Document | None:
    visibility = _one_of(ACCESS_TYPES, "AccessType", task.access_type) if task.access_type else None
    if task.access_users and visibility in (None, "queue"):
        return {"users": task.access_users}
    if task.access_users:
        ignore(f"AccessUsers (AccessType is {task.access_type})")
    return visibility

"""A job as a Volcengine job file."""

from trainshed._volcengine.policies import ACCESS_TYPES, FRAMEWORKS, RECLAIMED, RETRY_CAUSES
from trainshed_proto.documents import Document
from trainshed_proto.limits import MIB
from trainshed_proto.spec import JobSpec, keys_where
from trainshed_proto.units import parse_duration, parse_size


def task_file(spec: Document) -> Document:
    """A file that submits the same job. What Volcengine has no key for keeps its native key."""
    document = _spelt_keys(spec)
    environment = spec.get("environment", "")
    if isinstance(environment, str) or "image" in environment:
        document["ImageUrl"] = environment if isinstance(environment, str) else environment["image"]
    if isinstance(environment, dict) and "password" in environment:
        document["ImageCredential"] = {
            "RegistryUsername": environment.get("username"),
            "RegistryToken": environment["password"],
        }
    if all(map(_can_be_spelt, _roles(spec).values())):
        document["TaskRoleSpecs"] = role_specs(spec)
    spelt = keys_where(lambda key: key.volcengine in document)
    # Volcengine has these two keys, but not all of their values.
    if spec["on_preempt"] == "suspend":
        spelt.remove("on_preempt")
    if spec["framework"] not in FRAMEWORKS.values():
        spelt.remove("framework")
    if spec["resumable"] and spec.get("retry", {}).get("max") == 0:  # `EnableRetry: false` would leave the default
        spelt.remove("retry")
    usual = JobSpec(command="true", layout="volcengine", framework="custom").to_document()
    return document | {key: value for key, value in spec.items() if key not in spelt and value != usual.get(key)}


def framework_name(spec: Document) -> str:
    return _name_of(FRAMEWORKS, spec["framework"]) or "Custom"


def role_specs(spec: Document) -> list[Document]:
    specs = []
    for name, role in _roles(spec).items():
        resources = role["resources"]
        memory = parse_size(resources.get("memory", "0")) / (1024 * MIB)
        amounts = {"ResourceSpec": {"CPU": resources.get("cpu", 0), "Memory": memory, "GPUNum": resources["gpu"]}}
        share = {"GpuRate": resources["gpu"]} if 0 < resources["gpu"] < 1 else {}
        size = {"Flavor": resources["flavor"], **share} if "flavor" in resources else {"Flavor": "custom", **amounts}
        specs.append({"RoleName": name, "RoleReplicas": role["replicas"], **size})
    return specs


def _roles(spec: Document) -> dict[str, Document]:
    roles = spec["roles"] or {"worker": {"replicas": spec.get("replicas", 1)}}
    return {name: {"resources": spec["resources"]} | role for name, role in roles.items()}


def _can_be_spelt(role: Document) -> bool:
    asked = {key for key, value in role["resources"].items() if value}
    return "command" not in role and ("flavor" in asked or asked <= {"cpu", "memory", "gpu"})


def _spelt_keys(spec: Document) -> Document:
    visibility, retry = spec.get("visibility", ""), spec.get("retry", {})
    causes = [_name_of(RETRY_CAUSES, cause) for cause in retry.get("when", []) if retry["max"]]
    causes += [RECLAIMED] if spec["preemptible"] and spec["on_preempt"] != "stop" else []
    return {
        "TaskName": spec["name"],
        "Description": spec["description"],
        "Tags": spec["tags"],
        "Entrypoint": spec["command"],
        "RemoteMountCodePath": spec.get("code_mount", ""),
        "Envs": [
            {"Name": name, "Value": value, "IsPrivate": key == "secret_env"}
            for key in ("env", "secret_env")
            for name, value in spec[key].items()
        ],
        "ResourceQueueName": spec["queue"],
        "Framework": framework_name(spec),
        "ActiveDeadlineSeconds": _seconds(spec.get("max_runtime")),
        "DelayExitTimeSeconds": _seconds(spec.get("retain")),
        "AccessType": "Queue" if isinstance(visibility, dict) else _name_of(ACCESS_TYPES, visibility) or "",
        "AccessUsers": visibility["users"] if isinstance(visibility, dict) else [],
        "Priority": spec["priority"],
        "Preemptible": spec["preemptible"],
        "RetryOptions": {
            "EnableRetry": bool(causes),
            "MaxRetryTimes": retry.get("max") or 5,
            "IntervalSeconds": _seconds(retry.get("interval")),
            "PolicySets": causes,
        },
        "DiagOptions": _diagnoses(spec.get("watch", {})),
        "Storages": [
            {
                "Type": "Nas",
                "NasId": mount["storage"],
                "SubPath": mount["path"],
                "MountPath": point,
                "ReadOnly": mount["read_only"],
            }
            for point, mount in spec["mounts"].items()
        ],
    }


def _diagnoses(watch: Document) -> list[Document]:
    options: list[Document] = [{"Name": "EnvironmentalDiagnosis", "Enable": bool(watch.get("diagnose"))}]
    for name, key in (("PythonDetection", "processes"), ("LogDetection", "hang")):
        options.append({"Name": name, "Enable": bool(watch.get(key)), f"{name}Interval": _seconds(watch.get(key))})
    return options


def _name_of(choices: dict[str, str], value: str) -> str | None:
    return next((name for name, each in choices.items() if each == value), None)


def _seconds(duration: str | None) -> int:
    return round(parse_duration(duration or "0"))

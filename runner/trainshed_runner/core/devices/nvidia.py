"""NVIDIA GPUs, through NVML."""

import contextlib
import os
import re
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from trainshed_runner.core.devices.model import (
    Device,
    Driver,
    DriverError,
    Reading,
    installed_libraries,
    installed_tools,
    present,
    type_name,
)

VISIBLE = "CUDA_VISIBLE_DEVICES"
_CUDA, _LIBRARIES = "libcuda.so.1", r"lib(cuda|cudadebugger|nvcuvid|nvidia-[\w-]+)\.so"
_BRANDS = re.compile(r"^(?:(?:nvidia|geforce|tesla)-)+")


def find(root: Path) -> list[Device]:
    """In the order of the PCI bus, which is NVML's, and which CUDA can be told to follow."""
    if not (root / "dev/nvidiactl").exists() and not (root / "proc/driver/nvidia").exists():
        return []
    devices = []
    with _nvml() as nvml:
        for index in range(nvml.nvmlDeviceGetCount()):
            with contextlib.suppress(nvml.NVMLError):  # off the bus, or kept from us
                handle = nvml.nvmlDeviceGetHandleByIndex(index)
                name = _BRANDS.sub("", type_name(nvml.nvmlDeviceGetName(handle)))
                number, uuid = nvml.nvmlDeviceGetMinorNumber(handle), nvml.nvmlDeviceGetUUID(handle)
                devices.append(Device(kind="gpu", type=name, index=index, number=number, uuid=uuid))
    return devices


def read(root: Path, devices: Sequence[Device]) -> list[Reading]:
    with _nvml() as nvml:
        return [_read(nvml, device) for device in devices]


def memory_by_process(devices: Sequence[Device]) -> dict[int, int]:
    """The bytes that each process has on these GPUs together."""
    held: Counter[int] = Counter()
    with _nvml() as nvml:
        for device in devices:
            for process in nvml.nvmlDeviceGetComputeRunningProcesses(nvml.nvmlDeviceGetHandleByUUID(device.uuid)):
                if process.usedGpuMemory is None:
                    raise DriverError("NVIDIA's driver does not say how much memory each process has.")
                held[process.pid] += process.usedGpuMemory
    return held


def driver(root: Path, devices: Sequence[Device]) -> Driver:
    tools = installed_tools(root, "nvidia-smi", "nvidia-modprobe")
    # CUDA's first user after a boot makes this file with a setuid program, which a sandbox cannot run.
    if (modprobe := tools.pop("nvidia-modprobe", None)) and not (root / "dev/nvidia-uvm").exists():
        subprocess.run([modprobe, "-u", "-c=0"], capture_output=True, check=False)
    own = (f"dev/nvidia{device.number}" for device in devices)
    libraries = installed_libraries(root, _LIBRARIES)
    folders = [] if _CUDA in libraries else _searched_folders_with(_CUDA)[:1]
    for folder in folders:
        libraries |= {file.name: file for file in folder.iterdir() if re.match(_LIBRARIES, file.name) and file.exists()}
    return Driver(
        device_files=present(root, *own, "dev/nvidiactl", "dev/nvidia-uvm", "dev/nvidia-uvm-tools"),
        library_folders=folders,
        libraries=libraries,
        tools=tools,
    )


def _searched_folders_with(library: str) -> list[Path]:
    """A driver that is mounted into a machine or a container may be known through LD_LIBRARY_PATH alone."""
    searched = map(Path, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    return [folder for folder in searched if folder.is_absolute() and os.access(folder / library, os.R_OK)]


def cuda_version() -> str:
    """The newest CUDA that the driver can run, or nothing."""
    with contextlib.suppress(DriverError), _nvml() as nvml:
        version = nvml.nvmlSystemGetCudaDriverVersion()
        return f"{version // 1000}.{version % 1000 // 10}"
    return ""


@contextlib.contextmanager
def _nvml() -> Iterator[Any]:
    try:
        import pynvml  # not part of the light client
    except ImportError:
        raise DriverError("NVIDIA's driver cannot be asked without `pip install nvidia-ml-py`.") from None
    try:
        pynvml.nvmlInit()
        try:
            yield pynvml
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        raise DriverError(f"NVIDIA's driver does not answer: {error}.") from None


def _read(nvml: Any, device: Device) -> Reading:
    def optional(query: Callable[..., Any], *arguments: object) -> Any:
        try:
            return query(handle, *arguments)
        except (nvml.NVMLError_NotSupported, nvml.NVMLError_FunctionNotFound, nvml.NVMLError_NoPermission):
            return None

    try:
        handle = nvml.nvmlDeviceGetHandleByUUID(device.uuid)
        rates, memory = optional(nvml.nvmlDeviceGetUtilizationRates), optional(nvml.nvmlDeviceGetMemoryInfo)
        uncorrected = nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
        errors = optional(nvml.nvmlDeviceGetTotalEccErrors, uncorrected, nvml.NVML_VOLATILE_ECC)
    except nvml.NVMLError as error:
        return Reading(fault=f"does not answer ({error})")
    fault = f"has had uncorrected memory errors ({errors}) since its last reset" if errors else None
    return Reading(rates and rates.gpu, memory and memory.used, fault)

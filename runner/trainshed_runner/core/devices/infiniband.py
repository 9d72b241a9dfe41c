"""InfiniBand and RoCE adapters. They are shared by all of a node's jobs, but RoCE needs the node's network."""

import contextlib
from pathlib import Path

from trainshed_runner.core.devices.model import Driver, installed_libraries, installed_tools, present

VERBS = "libibverbs.so.1"


def adapters(root: Path) -> list[str]:
    return sorted(path.name for path in root.glob("sys/class/infiniband/*"))


def driver(root: Path, *, with_roce: bool = True) -> Driver:
    # Not umad and issm, which manage the fabric.
    verbs = [file for file in present(root, "dev/infiniband/uverbs*") if with_roce or not _is_roce(root, file.source)]
    if not verbs:
        return Driver()
    libraries = installed_libraries(root, r"lib(ibverbs|rdmacm|mlx[45]|efa|hns|nl-3|nl-route-3)\.so\.")
    # Where the verbs library does not find a provider in its own folder, it searches the library path.
    providers = libraries[VERBS].parent.glob("libibverbs/lib*-rdmav*.so") if VERBS in libraries else ()
    return Driver(
        device_files=[*verbs, *present(root, "dev/infiniband/rdma_cm")],
        binds=present(root, "etc/libibverbs.d"),
        libraries=libraries | {path.name: path for path in providers},
        tools=installed_tools(root, "ibv_devices", "ibv_devinfo"),
    )


def _is_roce(root: Path, device_file: Path) -> bool:
    """The verbs library lists only the adapters whose files it finds, so NCCL does not pick one without."""
    with contextlib.suppress(OSError):
        adapter = (root / "sys/class/infiniband_verbs" / device_file.name / "ibdev").read_text().strip()
        layers = root.glob(f"sys/class/infiniband/{adapter}/ports/*/link_layer")
        return any(layer.read_text().strip() == "Ethernet" for layer in layers)
    return False

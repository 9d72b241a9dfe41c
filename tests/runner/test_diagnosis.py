"""The checks of a node, with made-up faults, and who is blamed."""

import errno
import itertools
import os
import shutil
import socket
import subprocess
import threading

import pytest

from tests.fake_hardware import write
from trainshed_proto.launch import Allocation, Endpoint, Launch, ReplicaId
from trainshed_proto.spec import JobSpec
from trainshed_proto.watches import Check
from trainshed_runner.core.devices.hardware import Hardware
from trainshed_runner.core.devices.model import Device
from trainshed_runner.diagnosis import checks
from trainshed_scheduler.bridge.diagnosis import all_faults

# Both vendors' libraries in one, computing on the CPU. FAULT says how it misbehaves.
LIBRARY = """
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static float *from, *to;
static long count;
static int is(const char *fault) { return !strcmp(getenv("FAULT"), fault); }
static int square(void) {
    for (long i = 0; i < count; i++) to[i] = from[i] * from[i] + (i == 7 && is("wrong"));
    return is("stuck") ? pause() : is("crash") ? 700 : 0;
}
int cuMemAlloc_v2(void **memory, size_t size) { *memory = malloc(size); return is("full") ? 2 : 0; }
int cuMemcpyHtoD_v2(void *a, void *b, size_t size) { memcpy(a, b, size); return 0; }
int cuMemcpyDtoH_v2(void *a, void *b, size_t size) { memcpy(a, b, size); return 0; }
int cuLaunchKernel(void *f, int x, int y, int z, int w, int h, int d, int shared, void *s, void **arguments, void *e) {
    from = to = *(float **)arguments[0]; count = x * w; return 0;
}
int cuCtxSynchronize(void) { return square(); }
int aclrtMalloc(void **memory, size_t size, int policy) { return cuMemAlloc_v2(memory, size); }
int aclrtMemcpy(void *a, size_t room, void *b, size_t size, int kind) { memcpy(a, b, size); return 0; }
void *aclCreateTensor(long *shape, long n, int type, long *stride, long at, int format, long *all, long m, void *data) {
    count = *shape; return data;
}
int aclnnMulGetWorkspaceSize(float *a, float *b, float *out, size_t *size, void **run) { from = a; to = out; return 0; }
int aclrtSynchronizeStream(void *stream) { return square(); }
"""
IDLE = """cuInit cuDeviceGet cuDevicePrimaryCtxRetain cuCtxSetCurrent cuModuleLoadData cuModuleGetFunction
    aclInit aclrtSetDevice aclrtCreateStream aclnnMul"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("It needs a C compiler.")
    folder = tmp_path_factory.mktemp("libraries")
    source = LIBRARY + "".join(f"int {name}(void) {{ return 0; }}\n" for name in IDLE.split())
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "all"], input=source, text=True, check=True)
    for name in ("libcuda.so.1", "libascendcl.so", "libnnopbase.so", "libopapi.so"):
        (folder / name).symlink_to("all")
    return folder


def compute(kind, root):
    return checks.check_computation(Hardware(root=root), Device(kind=kind, type="made-up", index=3, number=3))


@pytest.mark.parametrize("kind", ["gpu", "npu"])
@pytest.mark.parametrize(
    ("fault", "result", "detail"),
    [
        ("", "passed", "3 squared 262,144 numbers"),
        ("wrong", "failed", "got 1 of 262,144 squares wrong"),
        ("crash", "failed", "gave error 700"),
        ("full", "skipped", "could not be set up"),
    ],
)
def test_a_computation_fails_only_for_the_devices_fault(libraries, tmp_path, monkeypatch, kind, fault, result, detail):
    write(tmp_path, {"usr/local/Ascend/ascend-toolkit/set_env.sh": f"export LD_LIBRARY_PATH={libraries}"})
    monkeypatch.setenv("FAULT", fault)
    verdict = compute(kind, tmp_path)
    assert (verdict[0], detail in verdict[1]) == (result, True), verdict


def test_a_computation_that_never_ends_fails(libraries, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries))
    monkeypatch.setenv("FAULT", "stuck")
    monkeypatch.setattr(checks, "_COMPUTING_SECONDS", 0.5)
    assert compute("gpu", tmp_path) == ("failed", "GPU 3 did not finish a small computation in 0.5s.")


@pytest.mark.parametrize(
    ("error", "own_bytes", "result"),
    [(errno.ENOSPC, 0, "failed"), (errno.ENOSPC, 8192, "passed"), (errno.EIO, 8192, "failed")],
)
def test_a_disk_that_the_job_filled_itself_is_no_fault_of_the_node(tmp_path, monkeypatch, error, own_bytes, result):
    def fail(_):
        raise OSError(error, os.strerror(error))

    monkeypatch.setattr(checks, "_LEAST_DISK", 8192)
    (tmp_path / "output").write_bytes(os.urandom(own_bytes))
    assert checks.check_disk(tmp_path)[0] == "passed"
    monkeypatch.setattr(os, "fsync", fail)
    assert checks.check_disk(tmp_path)[0] == result


def test_a_diagnosis_ends_though_a_driver_hangs_and_a_check_breaks(tmp_path, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(Hardware, "read", lambda *_: over.wait())
    monkeypatch.setattr(checks, "check_computation", lambda *_: 1 / 0)
    monkeypatch.setattr(checks, "_CHECKING_SECONDS", 0.5)
    replica, allocation = ReplicaId(job_id="t", attempt=1), Allocation(cpu=1, memory=1, gpus=[0])
    launch = Launch(replica=replica, owner="me", spec=JobSpec(command="true"), allocation=allocation)
    hardware = Hardware(devices=[Device(kind="gpu", type="made-up", index=3, number=3)], root=tmp_path)
    *_, health, computed = checks.diagnose(launch, tmp_path, hardware)
    over.set()
    assert (health.result, health.detail) == ("failed", "GPU 3 did not report its health in 0.5s.")
    assert computed.result == "skipped"


def test_memory_errors_fail(tmp_path):
    assert checks.check_memory(tmp_path)[0] == "passed"
    write(tmp_path, {"sys/devices/system/edac/mc/mc1/ue_count": "2\n"})
    assert checks.check_memory(tmp_path)[0] == "failed"


def test_a_refusal_is_an_answer_and_silence_is_not(monkeypatch):
    monkeypatch.setattr(checks, "_CONNECTING_SECONDS", 0.2)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        endpoint = Endpoint(first_port=server.getsockname()[1])
        assert checks.check_network("b", endpoint)[0] == "passed"
        server.listen(0)
        with socket.create_connection(server.getsockname()):  # with its backlog full, it drops what comes next
            assert checks.check_network("b", endpoint) == (
                "failed",
                "Node b cannot be reached at 127.0.0.1: timed out.",
            )


@pytest.mark.parametrize(
    ("nodes", "broken", "blamed"),
    [
        ("abc", "ac bc ca cb", "c"),
        ("abc", "ac bc", "c"),
        ("abc", "ca cb", "c"),
        ("abc", "ab ba", ""),  # one link, and nothing to say which end
        ("ab", "ab ba", ""),
        ("abc", "ab ac ba bc ca cb", ""),  # the network itself
    ],
)
def test_who_is_blamed_for_a_broken_link(nodes, broken, blamed):
    tries = [
        Check(
            node=one, kind="network", subject=other, result="failed" if one + other in broken else "passed", detail=""
        )
        for one, other in itertools.permutations(nodes, 2)
    ]
    assert "".join(all_faults(tries)) == blamed

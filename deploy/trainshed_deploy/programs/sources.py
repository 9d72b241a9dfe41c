"""Downloads from conda-forge, and from the distribution's own package sources."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


class DownloadError(Exception):
    pass


def from_conda_forge(spec: str, prefix: Path, cache: Path) -> None:
    # By its path, since a wheel's build calls this before the package is installed.
    command = [sys.executable, "-P", str(Path(__file__).with_name("conda_install.py")), spec, str(prefix), str(cache)]
    install = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace", check=False)
    if install.returncode:
        raise DownloadError(install.stderr.strip() or f"the download ended with the status {install.returncode}.")


def from_debian(package: str, executable: str, prefix: Path) -> None:
    """Needs no root: apt gets package lists of its own, and the package is only unpacked."""
    if not shutil.which("apt-get"):
        raise DownloadError("conda-forge does not offer it here, and this machine has no apt.")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "lists/partial").mkdir(parents=True)
        Path(scratch, "apt.conf").write_text(
            f'Dir::State::Lists "{scratch}/lists"; Dir::Cache "{scratch}"; Acquire::Languages "none";\n'
            "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
        )
        apt = ["apt-get", "-qq", "-c", f"{scratch}/apt.conf"]
        subprocess.run([*apt, "update"], capture_output=True, check=False)  # one broken source need not matter
        download = subprocess.run([*apt, "download", package], cwd=scratch, capture_output=True, text=True, check=False)
        if download.returncode:
            raise DownloadError(f"neither conda-forge nor apt offers it here ({download.stderr.strip()}).")
        subprocess.run(["dpkg", "-x", next(Path(scratch).glob("*.deb")), f"{scratch}/root"], check=True)
        (prefix / "bin").mkdir(parents=True, exist_ok=True)
        shutil.copy(next(Path(scratch).glob(f"root/usr/*bin/{executable}")), prefix / "bin")

"""The systemd unit of a joined node, against a stand-in for systemctl."""

import pytest

from trainshed_deploy.machines.systemd import Unit
from trainshed_deploy.stack.home import Home


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / '50% "full" disk')
    home.create()
    return home


def test_without_systemd_the_commands_are_handed_over(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://user:secret@proxy.invalid")
    unit = Unit(home, "a", tmp_path)
    assert unit.install()[1] == "sudo systemctl enable trainshed-node-a.service"
    assert r'50%% \"full\" disk"' in unit.file.read_text()
    assert "secret" not in unit.file.read_text()
    assert "secret" in (home.path / "node.env").read_text()


def test_with_systemd_it_is_installed_and_uninstalled(home, tmp_path, monkeypatch):
    for folder in ("run/systemd/system", "etc/systemd/system", "bin"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "bin/systemctl").write_text(f'#!/bin/sh\necho "$1" >> {tmp_path}/calls\n')
    (tmp_path / "bin/systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=":")
    unit, installed = Unit(home, "a", tmp_path), tmp_path / "etc/systemd/system/trainshed-node-a.service"
    assert unit.install() == []
    assert installed.read_text() == unit.file.read_text()
    assert unit.uninstall() == []
    assert (installed.exists(), (tmp_path / "calls").read_text().split()) == (False, ["enable", "disable"])

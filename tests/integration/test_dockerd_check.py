"""This machine's dockerd judges settings and never starts. Debian 12's is older than `--validate`."""

import json
import shutil

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Host
from plugins.module_utils.concerns.toolkit.engines import apply
from plugins.module_utils.concerns.toolkit.state import Engine

DOCKERD = shutil.which("dockerd")
pytestmark = [pytest.mark.quick, pytest.mark.skipif(not DOCKERD, reason="there is no dockerd on this machine")]


@pytest.fixture
def check(tmp_path, monkeypatch):
    places = [f"--{each}={tmp_path}/{each}" for each in ("data-root", "exec-root", "pidfile")]
    argv = (DOCKERD, "--bridge=none", "--iptables=false", "--ip-forward=false", "-H", f"unix://{tmp_path}/s", *places)
    monkeypatch.setattr(apply, "SCRATCH", str(tmp_path))
    monkeypatch.setattr(apply.engines, "command_line", lambda *_: argv)
    docker = Engine("docker", DOCKERD, unit="docker.service", config_file="/etc/docker/daemon.json")
    yield lambda settings: apply.validate(Host(), docker, [json.dumps(settings).encode()], present=True)
    assert list(tmp_path.iterdir()) == []


def test_good_settings_pass(check):
    runtimes = {"nvidia": {"args": [], "path": "nvidia-container-runtime"}}
    check({"runtimes": runtimes, "default-runtime": "nvidia", "features": {"cdi": True}, "max-concurrent-uploads": 9})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"hosts": ["fd://"]}, "both as a flag and in the configuration file: hosts"),
        ({"log-opts": {"max-file": 3}}, "cannot unmarshal number"),
        ({"log-drvier": "local"}, "log-drvier"),
    ],
)
def test_what_would_keep_docker_from_starting_is_refused(check, settings, cause):
    with pytest.raises(NodeError, match=f"with file /etc/docker/daemon.json: .*{cause}"):
        check(settings)

"""No secret of an engine's file is in a diff or an error, or in a file that more users can read."""

import json

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.toolkit.engines.apply import Writer
from plugins.module_utils.concerns.toolkit.engines.change import Job
from plugins.module_utils.system.steps.apply.files import back_up, preserved
from tests.unit.toolkit.files import MAIN, engine, planned
from tests.unit.toolkit.machines import install
from tests.unit.toolkit.test_containerd import TABLE, V17
from tests.unit.toolkit.test_on_node import probed
from tests.unit.toolkit.test_other_engines import CRIO, DAEMON_JSON, DOCKER, PACKAGED

SECRET = "swordfish"
SETTINGS = {
    "proxies": {"http-proxy": f"http://alice:{SECRET}@proxy.example:3128"},
    "log-opts": {"splunk-token": SECRET, "vendor-licence": SECRET, "max-size": "10m"},
    "runtimes": {"kata": {"runtimeArgs": ["--password", SECRET, f"--token={SECRET}"]}},
}
REGISTRY = f"""version = 2
# The login is alice with {SECRET}.
{TABLE}.registry.configs."r.example".auth]
password = "{SECRET}"
"""


@pytest.mark.parametrize(
    ("found", "files", "options"),
    [
        (DOCKER, {DAEMON_JSON: json.dumps(SETTINGS, indent=4)}, {}),
        (DOCKER, {DAEMON_JSON: json.dumps({"unheard-of": SECRET})}, {}),
        (DOCKER, {}, {"settings": SETTINGS}),
        (DOCKER, {DAEMON_JSON: json.dumps(SETTINGS)}, {"settings": {"proxies": None, "runtimes": {"kata": None}}}),
        (V17, {MAIN: REGISTRY}, {}),
        (CRIO, {PACKAGED: f'[crio.runtime.runtimes.crun]\nmonitor_env = ["A={SECRET}"]\n'}, {}),
    ],
)
def test_a_diff_shows_the_change_and_no_secret(found, files, options):
    ((before, after),) = planned(found, files, **options).shown.values()
    assert "nvidia-container-runtime" in after and SECRET not in before + after


def test_a_secret_that_changes_is_seen_to():
    files = {
        DAEMON_JSON: '{"runtimes": {"nvidia": {"path": "n"}}, "log-opts": {"splunk-token": "old", "max-size": "1m"}}'
    }
    assert planned(DOCKER, files, settings={"log-opts": {"splunk-token": "new", "max-size": "2m"}}).shown[
        DAEMON_JSON
    ] == (
        'log-opts.splunk-token = "***"\nlog-opts.max-size = "1m"\n',
        'log-opts.splunk-token = "***" (changed)\nlog-opts.max-size = "2m"\n',
    )


def test_an_engines_complaint_does_not_quote_one(live):
    live.answer("--validate", Result(1, err=f"log-opts: (from flag: map[], from file: map[vendor-licence:{SECRET}])"))
    with pytest.raises(NodeError, match=r"vendor-licence:\*\*\*\]"):
        Writer(live, DOCKER, Job(planned(DOCKER, {}, settings=SETTINGS), {})).apply()

    live.put("/usr/bin/containerd")
    live.put(MAIN, f'{TABLE}.registry.headers]\nX-Site = ["{SECRET}"\n')
    live.answer("config dump", Result(1, err=f'2| X-Site = ["{SECRET}"\n | ~ expected character ]'))
    assert 'X-Site = ["***"' in probed(live, "containerd").config_error


@pytest.mark.parametrize(("settings", "mode"), [(SETTINGS, 0o600), ({"debug": True}, 0o644)])
def test_a_new_file_with_a_secret_and_the_record_are_only_for_root(live, settings, mode):
    install(live, "docker")
    live.answer("--validate", "")
    Writer(live, engine("docker"), Job(planned(DOCKER, {}, settings=settings), {})).apply()
    assert live.stat(DAEMON_JSON).st_mode & 0o777 == mode
    assert live.stat("/var/lib/gpunode/engines/docker.json").st_mode & 0o777 == 0o600
    assert live.stat(back_up(live, DAEMON_JSON)).st_mode & 0o777 == 0o600


def test_files_that_a_package_rewrites_or_removes_come_back_with_their_mode(live):
    for path in ("/etc/a", "/etc/b"):
        live.put(path, "# mine\n")
        live.chmod(path, 0o640)
    with pytest.raises(NodeError), preserved(live, ["/etc/a", "/etc/b", "/etc/c"]):
        live.put("/etc/a", "theirs")
        live.remove("/etc/b")
        live.put("/etc/c", "new")
        raise NodeError
    assert [live.read(each) for each in live.paths("/etc")] == ["# mine\n", "# mine\n", "new"]
    assert live.stat("/etc/b").st_mode & 0o777 == 0o640

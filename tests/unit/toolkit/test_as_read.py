"""Units and containerd's files are read as systemd and containerd read them."""

import pytest

from plugins.module_utils.base import toml_edit
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.toolkit.engines.probe import engines
from plugins.module_utils.system.systemd.probe.unit_files import Units
from plugins.plugin_utils import toml_text
from tests.unit.toolkit.files import MAIN, RUNC_V2, RUNTIME, configured, planned, toml
from tests.unit.toolkit.test_containerd import TABLE, V17, V21, runtimes

# An environment file, the words after the program in ExecStart, and what the program gets.
COMMAND_LINES = [
    ('A="--log-level=warn \\\n  --config-file=/etc/d.json"\n', "$A", ["--log-level=warn", "--config-file=/etc/d.json"]),
    ("A=--a \\\n --b\n", "$A", ["--a", "--b"]),
    ("A='--a\n--b'\n", "$A", ["--a", "--b"]),
    ("A='--config-file=\"/etc/my d.json\"'\n", "$A", ["--config-file=/etc/my d.json"]),
    ('A="--label=\\"a b\\" c\\ d \'e"\n', "$A", ["--label=a b", "c d", "e"]),
    (" A = --a  \r\n;B=1\r\n#B=2\r\nexport B=3\r\nnonsense\r\n", "$A $B", ["--a"]),
    ("A=--a # no comment\n", "$A", ["--a", "#", "no", "comment"]),
    ('A="a" \'b\' c"d"\n', "${A}", ['abc"d"']),
    ("A=a b\n", '${A} --x=${A} "-y ${A}" --z=$A $$A ${B}', ["a b", "--x=a b", "-y a b", "--z=$A", "$A", ""]),
    ("A=$B\nB=1\nA=${B}\n", "$A", ["${B}"]),
]


@pytest.mark.parametrize(("text", "words", "expected"), COMMAND_LINES)
def test_a_command_line_is_what_systemd_would_run(image, text, words, expected):
    image.put("/etc/sysconfig/docker", text)
    image.service("docker.service", f"EnvironmentFile=-/etc/sysconfig/dock*\nExecStart=/usr/bin/dockerd {words}")
    assert list(engines.command_line(image, Units(image), "docker.service", "docker")[1:]) == expected


@pytest.mark.parametrize(
    ("found", "program", "cgroup"),
    [(V17, "binaryName", "systemdCgroup"), (V17, "BINARYNAME", "systemdcgroup"), (V21, "Binaryname", "SystemdCGroup")],
)
def test_containerds_options_count_in_another_letter_case(found, program, cgroup):
    text = (
        f"version = 2\n{TABLE}.containerd.runtimes.runc.options]\n{cgroup} = true\n"
        f'{TABLE}.containerd.runtimes.nvidia.options]\n{program} = "/opt/mine"\n'
    )
    after = configured(found, {MAIN: text})
    assert runtimes(after[MAIN])["nvidia"]["options"] == {program: "/opt/mine", "SystemdCgroup": True}
    assert planned(found, after).files == {}


def test_a_spelling_that_1x_ignores_is_not_followed():
    text = f"version = 2\n{TABLE}.containerd.runtimes.runc.options]\nSystemdCGroup = true\n"
    assert "SystemdCgroup" not in runtimes(configured(V17, {MAIN: text})[MAIN])["nvidia"]["options"]


def test_its_other_keys_count_too_and_keep_their_spelling():
    text = f'Version = 2\n{TABLE}.Containerd]\nDEFAULT_RUNTIME_NAME = "runc"\n'
    after = toml(configured(V21, {MAIN: text}, default_runtime=True)[MAIN])
    (plugin,) = after["plugins"].values()
    nvidia = {"runtime_type": RUNC_V2, "options": {"BinaryName": RUNTIME}}
    assert list(after) == ["Version", "plugins"]
    assert plugin == {"Containerd": {"DEFAULT_RUNTIME_NAME": "nvidia", "runtimes": {"nvidia": nvidia}}}
    with pytest.raises(NodeError, match="line 2, disabled_plugins"):
        planned(V21, {MAIN: 'version = 2\nDisabled_Plugins = ["cri"]'})


@pytest.mark.parametrize("count", [80, 8000])
def test_dotted_keys_up_to_the_limit_take_a_fixed_number_of_passes(count, monkeypatch):
    pytest.importorskip("tomllib", reason="without it, their number is limited")
    passes, entries = [], toml_edit.entries
    monkeypatch.setattr(toml_edit, "entries", lambda *given: passes.append(1) or entries(*given))
    monkeypatch.setattr(toml_text.tomlkit, "parse", pytest.fail)  # its time grows with their square
    text = "version = 2\n[labels]\n" + "".join(f"a.k{each} = 1\n" for each in range(count))
    assert configured(V17, {MAIN: text})[MAIN].startswith(text)
    assert len(passes) < 12

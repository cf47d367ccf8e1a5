"""Unit files and drop-ins, read by us and by the real systemd."""

import os
import re
import shutil
import subprocess

import pytest

from plugins.module_utils.system.systemd.probe.unit_files import Units, service_refusal
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit import images
from tests.unit.builders import DAEMON, ETC, LIB, STOCK

NAME = "gpu-setup.service"
UNIT = "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/true\n"
REFUSED = None
# A drop-in, and then the unit's ExecStart= programs and the services that it comes after.
DROP_INS = [
    ("[Service]\nExecStart=\nExecStart=/bin/false\n", (["/bin/false"], [])),
    ("[Service]\nExecStart=/bin/false\n", REFUSED),
    ("[Service]\nType=oneshot\nExecStart=/bin/false\n", (["/bin/true", "/bin/false"], [])),
    ("[Service]\nType=oneshot # why\nExecStart=/bin/false\n", REFUSED),
    ("[Service]\nType=oneshot\nRestart=always\n", REFUSED),
    ("[Service]\nExecStart=\n", REFUSED),
    ("[Service]\nExecStart=\nRemainAfterExit=yes\nExecStop=/bin/true\n", ([], [])),
    ('[Service]\nExecStart=\nExecStart=/bin/true "a\n', REFUSED),
    ("[Service]\nExecStart=\nExecStart=/bin/false 'it\\'s ; b'\n", (["/bin/false"], [])),
    ("[Service]\nExecStart=\nExecStart=/bin/false 'a\\'" + "\\n" * 24 + "\n", REFUSED),
    ("[Service]\nExecStart=\nExecStart=/bin/true ; /bin/false\n", REFUSED),
    ("[Service]\nExecStart=\nExecStart=/bin/false 'a ; b' \\; c\n", (["/bin/false"], [])),
    ("[Service]\nExecStart=\nExecStart=/bin/false \\ \nExecStart=/bin/true\n", REFUSED),
    ("[Service]\nEnvironment=A=b\\\\\nExecStart=/bin/false\n", REFUSED),
    ("[Service]\r\nExecStart=\r\nExecStart=/bin/false \\\r\n# why\r\n a\r\n", (["/bin/false"], [])),
    ("ExecStart=\nExecStart=/bin/false\n", (["/bin/true"], [])),
    ("[service]\nExecStart=\nExecStart=/bin/false\n", (["/bin/true"], [])),
    ("[Service] # why\nExecStart=\nExecStart=/bin/false\n", (["/bin/true"], [])),
    ("[Unit]\nAfter=a.service\nExecStart=/bin/false\n[Service]\nAfter=b.service\n", (["/bin/true"], ["a.service"])),
]
CASES = [
    *((NAME, text, expected) for text, expected in DROP_INS),
    *((owner, "[Unit]\nAfter=a.service\n", (["/bin/true"], ["a.service"])) for owner in ("gpu-.service", "service")),
    ("gpu.service", "[Unit]\nAfter=a.service\n", (["/bin/true"], [])),
]


def ours(image):
    unit = Units(image).get(NAME)
    if service_refusal(unit.settings):
        return REFUSED
    return [line.split()[0] for line in unit.settings["ExecStart"]], unit.words("After")


def systemds(image):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    done = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", NAME],
        env={**os.environ, "SYSTEMD_UNIT_PATH": image.root + ETC, "SYSTEMD_LOG_LEVEL": "debug"},
        capture_output=True,
        text=True,
        check=False,
    )
    if "Refusing." in done.stderr:
        return REFUSED
    started = "".join(re.findall(r"-> ExecStart:\n((?:\s+Command Line: .*\n)+)", done.stdout))
    return re.findall(r"Command Line: (\S+)", started), re.findall(r"After: (\w+\.service)", done.stdout)


@pytest.mark.parametrize("reader", [ours, systemds])
@pytest.mark.parametrize(("owner", "text", "expected"), CASES)
def test_a_drop_in(image, reader, owner, text, expected):
    image.put(f"{ETC}/{NAME}", UNIT)
    image.put(f"{ETC}/{owner}.d/override.conf", text)
    assert reader(image) == expected


@pytest.mark.parametrize(
    ("unit", "line"),
    [
        (STOCK, f"{DAEMON} --persistence-mode"),
        # NVIDIA/nvidia-container-runtime pull request 97 would have left out the empty line.
        ("docker.service", "/usr/bin/dockerd --add-runtime=nvidia=/usr/bin/nvidia-container-runtime"),
    ],
)
def test_the_gate_fails_an_override_that_does_not_reset_the_command(tmp_path, unit, line):
    image = images.baked(tmp_path)
    image.service("docker.service", "ExecStart=/usr/bin/dockerd", LIB)
    image.put(f"{ETC}/{unit}.d/override.conf", f"[Service]\nExecStart={line}\n")
    found = {each.id: each for each in diagnose.diagnose(full_probe.read_state(image))}["boot.broken_unit"]
    assert found.status == "fail"
    assert [each for each in found.evidence if each.startswith(unit) and "more than one ExecStart=" in each]

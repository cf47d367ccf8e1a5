"""Machines with an engine as its packages install it, and the doctor's word on them."""

from plugins.module_utils.concerns.toolkit.engines.probe import engines
from plugins.module_utils.system.systemd.probe.unit_files import Units
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit.builders import LIB
from tests.unit.toolkit.files import RUNTIME

SHIM = "/usr/bin/containerd-shim-runc-v2"
CONMON = "/usr/libexec/crio/conmon"
# The engine's own program comes first.
PROGRAMS = {
    "docker": ("/usr/bin/dockerd", SHIM, "/usr/bin/runc"),
    "containerd": ("/usr/bin/containerd", SHIM, "/usr/bin/runc"),
    "crio": ("/usr/bin/crio", "/usr/libexec/crio/crun", CONMON),
    "k3s": ("/usr/local/bin/k3s",),
    "rke2": ("/usr/local/bin/rke2",),
}
UNITS = {"rke2": "rke2-server.service"}
PACKAGES = {"docker": "docker-ce", "containerd": "containerd.io", "crio": "cri-o"}
FINDINGS = {"docker": "toolkit.docker_config"}


def program(host, *paths):
    for path in paths:
        host.put(path, "ELF")
        host.chmod(path, 0o755)


def install(host, name, version="", options="", toolkit=True):
    program(host, *PROGRAMS[name], *([RUNTIME] if toolkit else []))
    host.service(UNITS.get(name, f"{name}.service"), f"ExecStart={PROGRAMS[name][0]} {options}", LIB)
    host.answer("systemctl list-units", "")
    if version:
        host.answer(f"{PROGRAMS[name][0]} --version", f"{name} version {version}")
    if version and name in PACKAGES:
        stanza = f"Package: {PACKAGES[name]}\nStatus: install ok installed\nVersion: 5:{version}-1~debian.13\n\n"
        host.put("/var/lib/dpkg/status", host.read("/var/lib/dpkg/status") + stanza)


def probed(host, name):
    return engines.one(host, Units(host), name, engines.docker(host, Units(host)))


def finding(host, name):
    """The finding of that id, or the one on that engine's settings."""
    wanted = name if "." in name else FINDINGS.get(name, "toolkit.engine_config")
    state = full_probe.read_state(host)
    assert [gap for gap in state.gaps if "engine_details" in gap.fields] == []
    return next(each for each in diagnose.diagnose(state, image=True) if each.id == wanted)


def told(found):
    return " ".join((found.status, found.summary, *found.evidence, found.fix))

"""What keeps an unattended upgrade from the driver, read as apt, dnf and DKMS read it."""

import shutil
import subprocess

import pytest

from plugins.module_utils.base import causes
from plugins.module_utils.system.packages.probe import apt
from plugins.module_utils.system.packages.state import Package
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit.builders import VERSION
from tests.unit.plantings import APPLIES, DNF_AUTOMATIC, packages, put, registered, together, unattended

NAME, INSTALLED, LATER = "libcuda1", f"{VERSION}-1", "550.200.01-1"


def pin(target, priority, names=NAME):
    return f"Package: {names}\nPin: {target}\nPin-Priority: {priority}\n\n"


# The file's name, its text, and whether the package stays.
PINS = [
    ("a", pin(f"version {VERSION}*", 1001), True),
    ("a.pref", "# why\nExplanation: x\n" + pin(f"version {INSTALLED}", 501, "nvidia-* libcuda*"), True),
    ("a", pin(f"version {INSTALLED}", 990, "/^lib.*cuda/") + pin("release *", 600, "*"), True),
    ("a", pin("version *", -1), True),
    ("a", pin("release *", -1, "libcuda*"), True),
    ("a.conf", pin(f"version {VERSION}*", 1001), False),
    ("a", pin("version 550.*", 1001), False),
    ("a", pin(f"version {VERSION}*", 500), False),
    ("a", pin(f"version {VERSION}*", 1001, "nvidia-*"), False),
    ("a", pin(f"version {VERSION}*", 1001, "*"), False),
    ("a", pin(f"version {VERSION}*", 550) + pin("version *", 600), False),
    ("a", pin("version 550.*", 600) + pin("version *", -1), False),
]


def ours(image):
    return apt.pinned_packages(image, {NAME: Package(INSTALLED)}) == [NAME]


def apts(image):
    if not shutil.which("apt-cache"):
        pytest.skip("apt is not installed")
    stanza = f"Package: {NAME}\nArchitecture: all\nVersion: {{}}\n"
    image.put("/var/lib/dpkg/status", stanza.format(INSTALLED) + "Status: install ok installed\n")
    image.put("/etc/apt/sources.list", "deb [trusted=yes] file:/pool ./\n")
    image.put("/var/lib/apt/lists/_pool_._Packages", stanza.format(LATER))
    image.put("/var/lib/apt/lists/_pool_._Release", "Origin: NVIDIA\n")
    places = (f"Dir={image.root}", f"Dir::State::status={image.root}/var/lib/dpkg/status", "Dir::Cache=/dev/null")
    policy = subprocess.check_output(["apt-cache", *(f"-o{each}" for each in places), "policy", NAME], text=True)
    assert LATER in policy
    return f"Candidate: {LATER}" not in policy


@pytest.mark.parametrize("reader", [ours, apts])
@pytest.mark.parametrize(("name", "text", "stays"), PINS)
def test_a_pin(image, reader, name, text, stays):
    image.put(f"/etc/apt/preferences.d/{name}", text)
    assert reader(image) is stays


@pytest.mark.parametrize("value", ["no", "Off", "0", "disable", "without", "yes", "maybe"])
def test_a_source_is_disabled_by_any_word_that_apt_takes_for_false(image, value):
    if not shutil.which("apt-get"):
        pytest.skip("apt is not installed")
    image.put("/etc/apt/sources.list.d/a.sources", f"Types: deb\nURIs: file:/pool\nSuites: ./\nEnabled: {value}\n")
    asked = ["apt-get", f"-oDir={image.root}", "-oDir::Cache=/dev/null", "indextargets", "--no-release-info"]
    assert bool(apt.probe(image)) is ("/pool" in subprocess.check_output(asked, text=True))


def leading(node, *changes):
    together(*changes)(node)
    return {each.id: each for each in causes.leading(diagnose.diagnose(full_probe.read_state(node, cuda=False)))}


def test_a_pinned_driver_is_not_said_to_be_exposed(node):
    assert "driver.unheld" in leading(node, packages(libcuda1=INSTALLED), unattended())
    assert leading(node, put("/etc/apt/preferences.d/nvidia", PINS[0][1])) == {}


def automatic(text):
    return put("/etc/dnf/automatic.conf", text)


LOCKED = put("/etc/dnf/plugins/versionlock.list", f"nvidia-driver-cuda-3:{VERSION}-1.*\n")


@pytest.mark.parametrize(
    ("changes", "exposed"),
    [
        ([automatic("[commands]\napply_updates = yes\napply_updates = no\n")], False),
        ([automatic("[base]\napply_updates = yes\n")], False),
        ([automatic('[commands]\napply_updates = "True"\n')], True),
        ([automatic("[commands]\napply_updates = yes\n[base]\nexclude = kernel*, nvidia-*\n")], False),
        ([APPLIES, LOCKED, put("/etc/dnf/plugins/versionlock.conf", "[main]\nenabled = 0\n")], True),
    ],
)
def test_dnf_automatic(node, changes, exposed):
    assert ("driver.unheld" in leading(node, DNF_AUTOMATIC, *changes)) is exposed


def test_dkms_builds_for_no_new_kernel_while_its_autoinstall_is_off(node):
    """DKMS 3.0.10's dkms_autoinstaller looks for this file."""
    assert leading(node, packages(linux_image_aws="6", linux_headers_aws="6"), unattended(), registered()) == {}
    assert "rm /etc/dkms/no-autoinstall" in leading(node, put("/etc/dkms/no-autoinstall"))["driver.not_rebuilt"].fix

"""A query that fails is an error and never an empty answer, also with a real apt and an index of Ubuntu's size."""

import shutil
from dataclasses import replace

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import NOT_RUN, Host, Result
from plugins.module_utils.concerns.driver import package_choice
from plugins.module_utils.system.packages.apply import apt, dnf, service
from plugins.module_utils.system.packages.apply.service import Packages
from plugins.module_utils.system.packages.repositories import Repositories
from plugins.module_utils.system.packages.transactions import Outcome, Transaction
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit import images
from tests.unit.builders import Tree
from tests.unit.driver_builders import NVIDIAS_580, VERSION, bare, installed, spec_for

needs_apt = pytest.mark.skipif(not shutil.which("apt-get"), reason="apt is not installed")
TIMED_OUT = Result(-9, err="no answer within 900 s", timed_out=True)


class RealApt(Tree):
    """Its apt is the real one, with a repository of these packages."""

    def __init__(self, root, names):
        super().__init__(root)
        stanza = "Package: {}\nVersion: {}-1ubuntu1\nArchitecture: all\nFilename: ./a.deb\nSize: 1\n\n"
        self.put("/repo/Packages", "".join(stanza.format(name, VERSION) for name in names))
        self.put("/var/lib/dpkg/status")
        self.put("/etc/apt/sources.list", f"deb [trusted=yes] file:{root}/repo ./\n")
        settings = f'Dir "{root}/"; Dir::State::status "{root}/var/lib/dpkg/status"; APT::Sandbox::User "root";\n'
        self.put("/apt.conf", settings)
        for directory in ("/var/lib/apt/lists/partial", "/var/cache/apt/archives/partial"):
            self.make_directory(directory)
        self.manager = apt.Apt(self)
        assert self.manager.refresh() == ""

    def run(self, argv, timeout=30, env=None):
        return Host.run(self, argv, timeout, {"APT_CONFIG": f"{self.root}/apt.conf"})


@needs_apt
def test_the_packages_of_every_kernel_ever_released_do_not_hide_the_driver(tmp_path):
    per_kernel = [f"linux-objects-nvidia-535-server-5.15.0-{each}-aws" for each in range(50_000)]
    offers = RealApt(tmp_path, [*per_kernel, "libnvidia-compute-580"]).manager.offers([per_kernel[7]])
    assert {each.name for each in offers} == {"libnvidia-compute-580", per_kernel[7]}


def test_more_names_than_a_command_line_takes_are_asked_in_batches(image):
    names = [f"libnvidia-compute-{each}" for each in range(100_000)]
    image.answer("pkgnames", "\n".join(names))
    image.answer("madison", "")
    apt.Apt(image).offers([])
    assert [name for call in image.calls[1:] for name in call.line.split()[2:]] == names
    assert max(len(call.line) for call in image.calls) < 128 * 1024  # the least that Linux allows


@needs_apt
def test_a_list_of_sources_that_apt_cannot_read_is_named(tmp_path):
    node = RealApt(tmp_path, NVIDIAS_580)
    node.put("/etc/apt/sources.list", "deb nonsense\n")
    with pytest.raises(NodeError, match="Malformed entry 1 in list file"):
        node.manager.offers([])


@needs_apt
@pytest.mark.parametrize(("lost", "refused"), [("repo", True), ("repo-of-others", False)])
def test_the_latest_version_is_not_taken_from_a_repository_that_could_not_be_read(tmp_path, lost, refused):
    node = RealApt(tmp_path, NVIDIAS_580)
    offers = node.manager.offers([])
    if not refused:
        node.put("/etc/apt/sources.list.d/more.list", f"deb [trusted=yes] file:{tmp_path}/repo-of-others ./\n")
    shutil.rmtree(tmp_path / lost, ignore_errors=True)
    complaints = node.manager.refresh()
    assert complaints
    latest = replace(spec_for(installed(), version="latest"), repositories=Repositories(own=(f"file:{tmp_path}/repo",)))
    chooser = package_choice.PackageChooser(latest, offers, installed().platform)
    if refused:
        with pytest.raises(NodeError, match="latest version is not known"):
            chooser.require_current(complaints)
    else:
        chooser.require_current(complaints)
    package_choice.PackageChooser(replace(latest, newest=False), offers, installed().platform).require_current(
        complaints
    )


QUERIES = {
    "pkgnames": (apt.Apt, lambda manager: manager.offers([])),
    "madison": (apt.Apt, lambda manager: manager.offers([])),
    "showhold": (apt.Apt, lambda manager: manager.hold([], ["libcuda1"])),
    "db:Status-Status": (apt.Apt, lambda manager: manager.installed()),
    "db:Status-Abbrev": (apt.Apt, lambda manager: manager.finish(interrupted=True)),
    "repoquery": (dnf.Dnf, lambda manager: manager.offers([])),
    "EPOCH": (dnf.Dnf, lambda manager: manager.installed()),
    "INSTALLTID": (dnf.Dnf, lambda manager: manager.finish(interrupted=True)),
    "rpm -qa": (dnf.Dnf, lambda manager: manager.apply(Transaction(remove=("nvidia-imex",)))),
}


@pytest.mark.parametrize("failing", QUERIES)
def test_a_query_that_fails_is_an_error(image, failing):
    kind, ask = QUERIES[failing]
    image.answer(failing, TIMED_OUT)
    image.answer("", "libcuda1")
    with pytest.raises(NodeError, match="no answer within"):
        ask(kind(image))


def test_a_simulation_that_failed_is_not_harmless():
    with pytest.raises(NodeError, match="no answer"):
        package_choice.require_harmless(spec_for(bare()), Outcome(error=TIMED_OUT.err), bare().platform)


def test_a_key_that_gpg_did_not_convert_is_not_installed(live, monkeypatch):
    monkeypatch.setattr(live, "write", lambda *_: None)
    live.answer("--dearmor", TIMED_OUT)
    with pytest.raises(NodeError, match="no answer"):
        service.dearmored(live, b"-----BEGIN PGP PUBLIC KEY BLOCK-----\n")


@pytest.mark.parametrize(("answer", "verdict"), [(Result(NOT_RUN, err="cannot run rpm"), "skip"), (TIMED_OUT, "fail")])
def test_an_image_whose_rpms_cannot_be_listed_fails_unless_this_machine_has_no_rpm(tmp_path, answer, verdict):
    image = images.baked(tmp_path)
    image.remove("/var/lib/dpkg/status")
    image.put("/etc/os-release", "ID=rocky\nVERSION_ID=9.6\n")
    image.put("/usr/bin/dnf")
    image.put("/usr/bin/rpm")
    image.answer("rpm --root", answer)
    found = {each.id: each for each in diagnose.diagnose(full_probe.read_state(image))}
    assert found["driver.runfile_over_packages"].status == "skip"
    assert (found["health.incomplete"].status, found["health.incomplete"].evidence) == (verdict, [f"rpm: {answer.err}"])


def test_an_old_amazon_image_without_the_release_package_learns_the_way_out(live):
    state = bare("amzn 2023")
    live.answer("makecache", "")
    live.answer(
        "install", Result(1, err="Error: Unable to find a match: nvidia-release")
    )  # dnf 4.14, cli/commands/install.py
    with pytest.raises(NodeError, match=r"nvidia-release.*--releasever=latest"):
        Packages(live, state, spec_for(state).repositories).add_repositories(None)

"""apt's sources, dpkg's database and os-release."""

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.system.kernels.probe import secure_boot
from plugins.module_utils.system.packages.probe import apt, platform
from plugins.module_utils.system.packages.state import Package, Record

URI = "http://mirror.example/debian"
STANZA = f"Types: deb\nURIs: {URI}\nSuites: trixie\nComponents: main\n"
MAIN = (URI, "trixie", ("main",), "")


def sources(host):
    return [(each.uri, each.suite, each.components, each.signed_by) for each in apt.probe(host)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"deb {URI} trixie main contrib", [(URI, "trixie", ("main", "contrib"), "")]),
        (f"  deb\t{URI}/ trixie main # contrib\r\n", [MAIN]),
        (f"deb [arch=amd64 signed-by=/k.gpg] {URI} trixie main", [(URI, "trixie", ("main",), "/k.gpg")]),
        (f"deb [ signed-by=/a.gpg,/b.gpg ] {URI} /", [(URI, "/", (), "/a.gpg /b.gpg")]),
        ("deb https://me:secret@mirror.example/d ./", [("https://***@mirror.example/d", "./", (), "")]),
        (f"# deb {URI} trixie main\ndeb-src {URI} trixie main\ndeb\n", []),
    ],
)
def test_one_line_sources(image, text, expected):
    image.put("/etc/apt/sources.list", text)
    assert sources(image) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(STANZA, [MAIN], id="plain"),
        pytest.param(STANZA.lower(), [MAIN], id="lower-case fields"),
        pytest.param(f"{STANZA}\n{STANZA}".replace("\n", "\r\n"), [MAIN, MAIN], id="CRLF"),
        pytest.param(f"# site\n\n\n{STANZA}\n\n\n{STANZA}", [MAIN, MAIN], id="blank lines"),
        pytest.param(STANZA.replace("Suites", "# Suites: sid\nSuites"), [MAIN], id="comment inside"),
        pytest.param(STANZA.replace("trixie", "trixie\n sid"), [MAIN, (URI, "sid", ("main",), "")], id="folded"),
        pytest.param(STANZA.replace("deb\n", "deb-src deb\n"), [MAIN], id="both types"),
        pytest.param(STANZA.replace("deb\n", "deb-src\n"), [], id="sources only"),
        pytest.param(f"{STANZA}Enabled: no\n", [], id="disabled"),
        pytest.param(f"{STANZA}Enabled: yes\nSigned-By: /k.gpg\n", [(URI, "trixie", ("main",), "/k.gpg")], id="key"),
    ],
)
def test_deb822_sources(image, text, expected):
    image.put("/etc/apt/sources.list.d/debian.sources", text)
    assert sources(image) == expected


def test_files_that_apt_ignores_are_ignored(image):
    image.put("/etc/apt/sources.list.d/a.list", f"deb {URI} trixie main")
    image.put("/etc/apt/sources.list.d/a.list.save", f"deb {URI} sid main")
    image.put("/etc/apt/sources.list.d/b.sources.disabled", STANZA)
    assert sources(image) == [MAIN]


def stanza(name, status="install ok installed", description="a package"):
    return (
        f"Package: {name}\nStatus: {status}\nMaintainer: Packagers <team@mirror.example>\n"
        f"Version: 1:550.1-2\nDescription: {description}\n\n"
    )


@pytest.mark.parametrize(
    ("status", "complete"),
    [
        ("install ok installed", True),
        ("hold ok installed", True),
        ("install ok triggers-pending", True),
        ("install ok unpacked", False),
        ("install ok half-configured", False),
        ("install reinstreq half-installed", False),
        ("deinstall ok config-files", None),
        ("purge ok not-installed", None),
    ],
)
def test_dpkg_status(image, status, complete):
    image.put("/var/lib/dpkg/status", stanza("bash") + stanza("libcuda1", status) + stanza("gpg-agent"))
    found = platform.probe(image)
    package = Package("1:550.1-2", complete, held=status.startswith("hold"))
    assert found.packages == ({} if complete is None else {"libcuda1": package})
    assert found.dpkg_unfinished is (complete is False)


def test_a_line_of_a_description_is_no_field():
    status = stanza("nvidia-smi", description="a tool\n Version: see the manual\n .\n More text.")
    assert platform.dpkg_packages(status)["nvidia-smi"].version == "1:550.1-2"


@pytest.mark.parametrize(("name", "unfinished"), [("0003", True), ("tmp.i", False)])
def test_dpkgs_journal_shows_an_interrupted_run(image, name, unfinished):
    image.put(f"/var/lib/dpkg/updates/{name}")
    assert platform.probe(image).dpkg_unfinished is unfinished


@pytest.mark.parametrize("path", ["/etc/os-release", "/usr/lib/os-release"])
def test_os_release(image, path):
    image.put(path, "PRETTY_NAME=\"Ubuntu 24.04.3 LTS\"\nID=ubuntu\nVERSION_ID='24.04'\nVERSION_CODENAME=noble\n")
    found = platform.probe(image)
    assert (found.id, found.version, found.codename, found.name) == ("ubuntu", "24.04", "noble", "Ubuntu 24.04.3 LTS")


def rocky(host):
    host.put("/etc/os-release", 'ID="rocky"\nVERSION_ID="9.6"\n')
    host.put("/lib/ld-linux-aarch64.so.1")
    host.answer(
        "rpm", "bash 5.1-9.el9\nnvidia-driver-cuda 3:580.126.09-1.el9\nkernel-core 0:5.14.0-570.el9\ndkms 3-1\n"
    )
    return host


def test_rpms_and_their_holds(image):
    rocky(image).put(
        "/etc/dnf/dnf.conf", "[main]\r\nexclude=kernel*\r\n# ours\r\nexcludepkgs = a,\r\n nvidia-driver-cuda\r\n"
    )
    assert platform.probe(image).packages == {
        "nvidia-driver-cuda": Package("3:580.126.09-1.el9", held=True),
        "kernel-core": Package("5.14.0-570.el9", held=True),
        "dkms": Package("3-1"),
    }
    assert f"--root {image.root}" in image.calls[0].line


def test_dnf_repositories(image):
    listed = "\ufeff[a]\nbaseurl=https://u:pw@h/rhel$releasever/${basearch}/\n  https://other\n\n[b]\nenabled = False\n"
    rocky(image).put("/etc/yum.repos.d/site.repo", listed)
    image.put("/etc/yum.repos.d/broken.repo", "baseurl=nothing\n")
    found = [(each.id, each.url, each.enabled) for each in platform.probe(image).dnf_repositories]
    assert found == [("a", "https://***@h/rhel9/aarch64", True), ("b", "", False)]


def test_the_record_opens_whole_and_past_keys_that_it_does_not_know(image):
    image.put("/var/lib/gpunode/driver.json", '{"schema": 1, "source": "nvidia", "holds": ["a"], "later": 1}')
    assert platform.record(image) == Record("nvidia", holds=("a",))
    image.put("/var/lib/gpunode/driver.json", "[1")
    with pytest.raises(NodeError, match=r"driver\.json is damaged"):
        platform.record(image)


@pytest.mark.parametrize(
    ("files", "cgroup", "waits"),
    [
        (["status.json"], "0::/system.slice/ssh.service", True),
        (["status.json"], "0::/system.slice/cloud-final.service", False),
        (["status.json", "result.json"], "0::/", False),
        ([], "0::/", False),
    ],
)
def test_cloud_init_is_waited_for_unless_it_runs_us(live, files, cgroup, waits):
    for name in files:
        live.put(f"/run/cloud-init/{name}")
    live.put("/proc/self/cgroup", cgroup)
    assert platform.probe(live).cloud_init_running is waits


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, False),
        ({"firmware/efi/efivars/SecureBoot-8be4": b"\6\0\0\0\0"}, False),
        ({"firmware/efi/efivars/SecureBoot-8be4": b"\6\0\0\0\1"}, True),
        (
            {"firmware/efi/efivars/SecureBoot-8be4": b"\6\0\0\0\1", "firmware/efi/mok-variables/MokSBStateRT": b"\1"},
            False,
        ),
        ({"module/module/parameters/sig_enforce": "Y\n"}, True),
    ],
)
def test_whether_signatures_are_enforced(live, files, expected):
    for path, content in files.items():
        live.put(f"/sys/{path}", content)
    assert secure_boot.enforced(live) is expected


@pytest.mark.parametrize(
    "saved", [b"0\x82cert", b"-----BEGIN CERTIFICATE-----\r\nMIJjZXJ0\r\n-----END CERTIFICATE-----\r\n"]
)
def test_a_certificate_is_found_in_the_firmwares_list(live, saved):
    live.put("/var/lib/dkms/mok.key", "key")
    live.put("/var/lib/dkms/mok.pub", saved)
    assert secure_boot.enrolled_key(live) == ()
    live.put("/sys/firmware/efi/efivars/MokListRT-605d", b"\6\0\0\0header0\x82certmore")
    assert secure_boot.enrolled_key(live) == ("/var/lib/dkms/mok.key", "/var/lib/dkms/mok.pub")


def test_every_held_package_is_listed_and_a_32_bit_twin_hides_nothing():
    stanzas = [
        ("site-lib", "hold", "amd64"),
        ("vim", "install", "amd64"),
        ("libnvidia-compute", "hold", "amd64"),
        ("libnvidia-compute", "install", "i386"),
    ]
    status = "".join("Package: {}\nStatus: {} ok installed\nArchitecture: {}\n\n".format(*each) for each in stanzas)
    assert {name: each.held for name, each in platform.dpkg_packages(status).items()} == {
        "site-lib": True,
        "libnvidia-compute": True,
    }
